uring_buffers_sources = files('buffers.c') # the benchmark compiles it on malloc too

hugeslab_uring_lib = both_libraries(
    'hugeslab-uring', uring_buffers_sources, 'bundle.c', 'exports.c', 'kernel.c', 'send.c',
    'table.c',
    c_args: core_args, dependencies: [hugeslab_dep, uring_dep],
    link_args: export_args + meson.current_source_dir() / 'exports.map',
    link_depends: 'exports.map', kwargs: library_options)
hugeslab_uring_dep = declare_dependency(link_with: hugeslab_uring_lib.get_shared_lib(),
                                        dependencies: [hugeslab_dep, uring_dep])
meson.override_dependency('hugeslab-uring', hugeslab_uring_dep)
pkgconfig.generate(hugeslab_uring_lib, requires: [hugeslab_lib, 'liburing'],
                   description: 'hugeslab heaps and pools as io_uring buffers')
install_headers('../../include/hugeslab/uring.h', subdir: 'hugeslab')
