echo_worker_sources = files('worker.c') # the benchmark runs it too
hugeslab_echo = executable('hugeslab-echo', 'main.c', 'options.c', echo_worker_sources,
                           dependencies: [hugeslab_uring_dep, threads_dep],
                           install: true, install_rpath: program_rpath)
install_man('../../man/hugeslab-echo.1')
