uring_programs = files('echo.c', 'read.c') + echo_worker_sources
uring_include = [bench_options['include_directories'], include_directories('../../apps')]

bench_on_malloc = static_library(
    'bench-uring-on-malloc', uring_programs, uring_buffers_sources,
    c_args: [bench_options['c_args'], '-include', meson.current_source_dir() / 'on_malloc.h'],
    include_directories: uring_include, dependencies: uring_dep)
bench_uring = static_library(
    'bench-uring', uring_programs, 'measure.c',
    c_args: bench_options['c_args'], include_directories: uring_include, dependencies: uring_dep)
# The copy of the buffer ring calls functions that the shared library hides.
bench_deps += declare_dependency(link_whole: [bench_uring, bench_on_malloc],
                                 link_with: hugeslab_uring_lib.get_static_lib(),
                                 dependencies: uring_dep)
