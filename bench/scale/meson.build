# For those who work on the allocator; not installed.
foreach name : ['scale', 'slowest']
    executable('hugeslab-' + name, name + '.c', dependencies: hugeslab_dep,
               include_directories: [private_include, '..'])
endforeach
