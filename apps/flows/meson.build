pcap_dep = dependency('libpcap', version: '>=1.10', required: get_option('programs'))
if not pcap_dep.found()
    subdir_done()
endif

# The meter is compiled once for each allocator, so that each inlines as it would for its users.
engines = []
foreach allocator : ['hugeslab', 'mempool', 'rte_malloc', 'libc']
    engines += static_library('flows_' + allocator, 'meter.c',
                              c_args: ['-DALLOCATOR_HEADER="allocators/@0@.h"'.format(allocator),
                                       '-DENGINE=@0@_engine'.format(allocator)],
                              dependencies: hugeslab_dpdk_dep)
endforeach

flows_parser_dep = declare_dependency(sources: files('packet.c'), include_directories: '.')
hugeslab_flows = executable(
    'hugeslab-flows',
    'backlog.c', 'capture.c', 'csv.c', 'eal.c', 'formats.c', 'generator.c', 'main.c', 'options.c',
    'ports.c', 'run.c', 'summary.c', 'timeline.c', 'timing.c',
    link_with: engines,
    objects: hugeslab_lib.extract_objects('base/error.c', 'os/cgroup.c', 'os/pages.c',
                                          'os/supply.c', 'os/text.c'),
    include_directories: private_include,
    c_args: '-DHUGESLAB_VERSION="@0@"'.format(meson.project_version()),
    dependencies: [flows_parser_dep, hugeslab_dpdk_dep, pcap_dep, jansson_dep, numa_dep,
                   threads_dep],
    install: true, install_rpath: program_rpath)
install_man('../../man/hugeslab-flows.1')
