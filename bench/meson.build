# Every allocator is called without a PLT stub, and the compiler may not reason about malloc.
# The alignment keeps a loop's time from depending on what is linked before it.
bench_options = {
    'include_directories': [private_include, include_directories('.')],
    'c_args': ['-fno-plt', '-fno-builtin-malloc', '-fno-builtin-free', '-fno-builtin-realloc',
               '-fno-builtin-posix_memalign', '-falign-functions=64', '-falign-loops=64',
               '-DBENCH_COMPILER="@0@ @1@"'.format(cc.get_id(), cc.version())],
}
bench_deps = [hugeslab_thread_dep, jansson_dep, cc.find_library('m'), cc.find_library('dl')]
# Loaded by name, through the program's run path.
bench_loads = [hugeslab_malloc_lib]

# A library of their own keeps DPDK's compiler flags from the other adapters. It is compiled as a
# program is: under -fPIC, each use of DPDK's thread-local variables would be a call.
if dpdk_dep.found()
    bench_dpdk = static_library('bench-dpdk', 'adapters/eal.c', 'adapters/mempool.c',
                                'adapters/rte_malloc.c', 'adapters/hugeslab_rte.c',
                                'capacity/on_dpdk.c',
                                dependencies: hugeslab_dpdk_dep, pic: false, kwargs: bench_options)
    bench_deps += declare_dependency(link_whole: bench_dpdk,
                                     link_with: hugeslab_dpdk_lib.get_shared_lib())
    bench_loads += mempool_driver
endif

if add_languages('cpp', native: false, required: get_option('programs'))
    bench_deps += declare_dependency(sources: 'applications/containers.cpp')
endif

if uring_dep.found()
    subdir('uring')
endif

# A test runs the histories too.
history_sources = files('catalogue.c', 'footprint.c', 'capacity/history.c',
                        'capacity/on_hugeslab.c')

bench_program = executable('hugeslab-bench',
    'ballast.c', 'figures.c', 'main.c', 'options.c', 'process.c', 'schedule.c',
    'summary.c', 'table.c', 'worker.c',
    'adapters/aligned.c', 'adapters/budget.c', 'adapters/budget_aligned.c',
    'adapters/exported.c', 'adapters/heap.c', 'adapters/inline.c',
    'adapters/malloc.c', 'adapters/no_lcore.c', 'adapters/nothing.c', 'adapters/pool.c',
    'adapters/pools.c', 'adapters/thread.c', 'applications/flows.c',
    'capacity/on_glibc.c', 'capacity/workload.c', history_sources,
    dependencies: bench_deps, install: true, install_rpath: program_rpath,
    link_depends: bench_loads,
    build_rpath: '$ORIGIN/../src/malloc:$ORIGIN/../src/mempool',
    override_options: ['cpp_std=c++17'], kwargs: bench_options)
install_man('../man/hugeslab-bench.1')
subdir('scale')
if dpdk_dep.found()
    subdir('elastic')
endif
