# The allocator proper: no system calls, no dependencies.
engine_sources = files(
    'base/error.c',
    'base/parse.c',
)

# Getting memory from the kernel, without hwloc, malloc or stdio: the drop-in shares these.
mapping_sources = files(
    'os/cgroup.c',
    'os/inspect.c',
    'os/process.c',
    'os/reserve.c',
    'os/supply.c',
    'os/text.c',
)
setup_sources = mapping_sources + files(
    'os/supplied.c',
    'os/topology.c',
)

version_script = meson.current_source_dir() / 'hugeslab.map'
library_options = {
    'include_directories': private_include,
    'gnu_symbol_visibility': 'hidden',
    'link_args': '-Wl,--version-script=' + version_script,
    'link_depends': version_script,
    'soversion': soversion,
    'install': true,
}
core_args = ['-fno-semantic-interposition', '-DHSL_CHECKED=@0@'.format(get_option('checked').to_int())]

hugeslab_lib = both_libraries('hugeslab', engine_sources, setup_sources,
                              c_args: core_args,
                              dependencies: [hwloc_dep, numa_dep],
                              kwargs: library_options)
hugeslab_dep = declare_dependency(link_with: hugeslab_lib.get_shared_lib(),
                                  include_directories: public_include)
# For tests that call what the shared library hides.
internal_dep = declare_dependency(link_with: hugeslab_lib.get_static_lib(),
                                  include_directories: private_include,
                                  dependencies: [hwloc_dep, numa_dep])
meson.override_dependency('hugeslab', hugeslab_dep)
pkgconfig.generate(hugeslab_lib, description: 'Hugepage allocator for packet-processing servers')
install_headers('../include/hugeslab/api.h', '../include/hugeslab/hugeslab.h',
                '../include/hugeslab/inline.h', '../include/hugeslab/stats.h', subdir: 'hugeslab')
