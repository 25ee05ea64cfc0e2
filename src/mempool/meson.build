# Not in DPDK's plugin folder, where every program would load it and lose a slot of the ops table.
mempool_driver = shared_library(
    'rte_mempool_hugeslab', 'driver.c', depot_sources,
    c_args: ['-ftls-model=initial-exec'],
    include_directories: private_include,
    gnu_symbol_visibility: 'hidden',
    dependencies: dpdk_dep,
    install: true)
