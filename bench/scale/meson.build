# For those who work on the allocator; not installed.
executable('hugeslab-scale', 'scale.c', dependencies: hugeslab_dep,
           include_directories: [private_include, '..'])
