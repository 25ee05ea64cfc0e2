# Tests that look at a running DPDK program: telemetry, the dump and the profiler.
subjects = [
    hugeslab_program,
    executable('leaky', 'leaky.c', dependencies: hugeslab_dpdk_dep,
               c_args: '-fno-omit-frame-pointer', override_options: ['optimization=2', 'debug=true']),
    executable('leaky_malloc', 'leaky_malloc.c', dependencies: threads_dep,
               c_args: ['-fomit-frame-pointer', '-fno-builtin'],
               override_options: ['optimization=2']),
]
test('top', python, args: [files('top_test.py'), subjects], suite: 'dpdk', kwargs: python_test)
if plain_host_build and not get_option('checked')
    test('leak', python, args: [files('leak_test.py'), subjects], suite: 'dpdk',
         depends: hugeslab_malloc_lib, kwargs: python_test)
endif

# The same, with all of hugeslab in the program and under ThreadSanitizer.
if is_variable('traced_engine')
    leaky_tsan = executable(
        'leaky_tsan', 'leaky.c', setup_sources, dpdk_sources, thread_sources, thread_library_source,
        link_with: traced_engine, link_args: traced_args,
        dependencies: [dpdk_dep, hwloc_dep, numa_dep, threads_dep, cc.find_library('dl')],
        kwargs: traced_options)
    test('top-tsan', python, args: [files('top_test.py'), subjects[0], leaky_tsan, subjects[2]],
         suite: 'dpdk', kwargs: python_test)
endif
