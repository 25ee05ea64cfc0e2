# The shared library finds these in hugeslab-thread, which comes first. The archive takes them in, as
# they are not installed, and so needs no archive but the core's.
lazy_handles = static_library(
    'lazy_handles', objects: hugeslab_thread_lib.extract_objects(thread_sources, thread_library_source))
dpdk_sources = files(
    'alloc.c', 'counterparts.c', 'documents.c', 'elastic.c', 'elastic_driver.c', 'exports.c',
    'extbuf.c', 'heap.c', 'lcores.c', 'members.c', 'mempool.c', 'port.c', 'telemetry.c', 'zones.c')
hugeslab_dpdk_lib = both_libraries(
    'hugeslab-dpdk', dpdk_sources,
    # The default model would call __tls_get_addr() for each rte_lcore_id().
    c_args: ['-fno-semantic-interposition', '-ftls-model=initial-exec'],
    link_with: [hugeslab_thread_lib.get_shared_lib(), lazy_handles],
    dependencies: [hugeslab_dep, dpdk_dep, numa_dep, threads_dep, cc.find_library('dl')],
    link_args: [export_args + meson.current_source_dir() / 'exports.map', '-Wl,-z,nodelete'],
    link_depends: 'exports.map',
    kwargs: library_options + {
        'objects': hugeslab_lib.extract_objects('base/error.c', 'debug/dump_writer.c'),
    })
hugeslab_dpdk_dep = declare_dependency(link_with: hugeslab_dpdk_lib.get_shared_lib(),
                                       dependencies: [hugeslab_thread_dep, dpdk_dep])
meson.override_dependency('hugeslab-dpdk', hugeslab_dpdk_dep)
pkgconfig.generate(hugeslab_dpdk_lib, requires: [hugeslab_thread_lib, hugeslab_lib, 'libdpdk'],
                   description: 'A hugeslab heap in DPDK memory')
install_headers('../../include/hugeslab/dpdk.h', subdir: 'hugeslab')
