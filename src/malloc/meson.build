# It needs libc alone, as every further library would slow the start of each process. Its calls of
# operator new and delete must stay open to a program's own, so no -Bsymbolic.
malloc_map = meson.current_source_dir() / 'exports.map'
hugeslab_malloc_lib = shared_library(
    'hugeslab-malloc',
    'allocx.c', 'family.c', 'glibc.c', 'identity.c', 'new.c', 'numa.c', 'overflow.c', 'profiling.c', 'record.c',
    'settings.c', 'start.c', 'warn.c',
    objects: [hugeslab_lib.extract_objects(engine_sources, mapping_sources),
              hugeslab_thread_lib.extract_objects(thread_sources)],
    c_args: ['-fno-plt', '-ftls-model=initial-exec', '-fsemantic-interposition', '-fexceptions',
             '-fno-builtin-malloc', '-falign-functions=64'],
    include_directories: private_include,
    gnu_symbol_visibility: 'hidden',
    link_args: ['-Wl,--version-script=' + malloc_map, '-Wl,--gc-sections', '-Wl,-z,nodelete'],
    link_depends: malloc_map,
    dependencies: [threads_dep, cc.find_library('dl'),
                   numa_dep.partial_dependency(compile_args: true, includes: true)],
    install: true)
