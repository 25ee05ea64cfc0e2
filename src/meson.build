# The mempool driver shares these.
depot_sources = files('pool/depot.c', 'pool/pile.c')

# The allocator proper: no system calls, no dependencies.
engine_sources = depot_sources + files(
    'base/error.c',
    'base/parse.c',
    'base/registry.c',
    'base/tools.c',
    'base/version.c',
    'arena/fit.c',
    'arena/hint.c',
    'arena/region.c',
    'arena/run.c',
    'slab/class.c',
    'slab/mixed.c',
    'slab/span.c',
    'node/account.c',
    'node/owners.c',
    'node/ring.c',
    'node/runs.c',
    'node/supply.c',
    'lcore/budget.c',
    'lcore/cache.c',
    'lcore/handle.c',
    'lcore/large.c',
    'lcore/park.c',
    'lcore/queue.c',
    'lcore/reclaim.c',
    'lcore/stacks.c',
    'debug/check.c',
    'debug/history.c',
    'debug/misuse.c',
    'debug/place.c',
    'debug/profile.c',
    'debug/sample.c',
    'debug/trace.c',
    'debug/walk.c',
    'debug/watch.c',
    'debug/watch_constructed.c',
    'pool/cache.c',
    'pool/callbacks.c',
    'pool/config.c',
    'pool/create.c',
    'pool/elastic.c',
    'pool/inspect.c',
    'pool/memory.c',
    'pool/registry.c',
    'pool/room.c',
    'pool/span_plan.c',
    'pool/spans.c',
    'heap/allocate.c',
    'heap/attach.c',
    'heap/budget.c',
    'heap/bulk.c',
    'heap/check.c',
    'heap/exports.c',
    'heap/format.c',
    'heap/free.c',
    'heap/resize.c',
    'heap/stats.c',
)

# Getting memory from the kernel, without hwloc, malloc or stdio: the drop-in shares these.
mapping_sources = files(
    'debug/trace_bounds.c',
    'os/cgroup.c',
    'os/inspect.c',
    'os/pages.c',
    'os/process.c',
    'os/reserve.c',
    'os/supply.c',
    'os/text.c',
)
setup_sources = mapping_sources + files(
    'debug/dump.c',
    'debug/dump_writer.c',
    'debug/profile_control.c',
    'debug/profile_format.c',
    'heap/create.c',
    'heap/destroy.c',
    'heap/grow.c',
    'heap/roster.c',
    'os/supplied.c',
    'os/topology.c',
    'pool/process.c',
)

library_options = {
    'include_directories': private_include,
    'gnu_symbol_visibility': 'hidden',
    'soversion': soversion,
    'install': true,
    'install_rpath': library_rpath,
}
# Takes the path of the library's list of exports.
export_args = '-Wl,-Bsymbolic-functions,--version-script='
core_map = meson.current_source_dir() / 'hugeslab.map'
core_args = ['-fno-semantic-interposition', '-fno-plt']
# One function of the unwinder is no reason to load libgcc_s.
core_link_args = [export_args + core_map, '-static-libgcc']

hugeslab_lib = both_libraries('hugeslab', engine_sources, setup_sources,
                              c_args: core_args,
                              dependencies: [hwloc_dep, numa_dep, threads_dep],
                              link_args: core_link_args, link_depends: core_map,
                              kwargs: library_options)
# No library exports hsl_error_set(), so each adapter has a copy.
library_options += {'objects': hugeslab_lib.extract_objects('base/error.c')}
hugeslab_dep = declare_dependency(link_with: hugeslab_lib.get_shared_lib(),
                                  include_directories: public_include)
# For tests that call what the shared library hides.
internal_dep = declare_dependency(link_with: hugeslab_lib.get_static_lib(),
                                  include_directories: private_include,
                                  dependencies: [hwloc_dep, numa_dep, threads_dep])
hugeslab_static_dep = declare_dependency(link_with: hugeslab_lib.get_static_lib(),
                                         include_directories: public_include)
meson.override_dependency(
    'hugeslab', get_option('default_library') == 'static' ? hugeslab_static_dep : hugeslab_dep)
pkgconfig.generate(hugeslab_lib, description: 'Hugepage allocator for packet-processing servers')
install_headers('../include/hugeslab/api.h', '../include/hugeslab/hugeslab.h',
                '../include/hugeslab/inline.h', '../include/hugeslab/stats.h',
                '../include/hugeslab/pool.h', '../include/hugeslab/debug.h',
                '../include/hugeslab/budget.h', '../include/hugeslab/hugeslab.hpp',
                '../include/hugeslab/profile.h', '../include/hugeslab/version.h',
                subdir: 'hugeslab')

subdir('thread')
subdir('malloc')
if dpdk_dep.found()
    subdir('dpdk')
    subdir('mempool')
endif
if uring_dep.found()
    subdir('uring')
endif
