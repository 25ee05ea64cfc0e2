# The malloc drop-in shares these.
thread_sources = files('calls.c', 'handle.c', 'lazy.c')
thread_library_source = files('library.c')

# nodelete: a thread that exits during a dlclose() may be about to enter its exit hook.
hugeslab_thread_lib = both_libraries(
    'hugeslab-thread', thread_sources, thread_library_source, 'exports.c',
    c_args: core_args + '-ftls-model=initial-exec',
    dependencies: [hugeslab_dep, threads_dep],
    link_args: [export_args + meson.current_source_dir() / 'exports.map', '-Wl,-z,nodelete'],
    link_depends: 'exports.map', kwargs: library_options)
hugeslab_thread_dep = declare_dependency(link_with: hugeslab_thread_lib.get_shared_lib(),
                                         dependencies: [hugeslab_dep, threads_dep])
meson.override_dependency('hugeslab-thread', hugeslab_thread_dep)
pkgconfig.generate(hugeslab_thread_lib, requires: hugeslab_lib,
                   description: 'hugeslab calls that take no handle')
install_headers('../../include/hugeslab/thread.h', '../../include/hugeslab/thread.hpp',
                subdir: 'hugeslab')
