# Not by default, since every DPDK program of the host then gives the driver a slot of its table.
driver_folder = get_option('libdir')
if get_option('dpdk_plugin')
    driver_folder = cc.get_define('RTE_EAL_PMD_PATH', dependencies: dpdk_dep).strip('"')
    # As DPDK installs its own drivers.
    install_symlink('librte_mempool_hugeslab.so', install_dir: get_option('libdir'),
                    pointing_to: driver_folder / 'librte_mempool_hugeslab.so')
endif

# DPDK's compile flags alone: its shared libraries would start a second EAL in a static program.
mempool_driver_archive = static_library(
    'rte_mempool_hugeslab', 'driver.c', 'ledger.c', 'register.c', depot_sources,
    c_args: ['-ftls-model=initial-exec'],
    include_directories: private_include,
    gnu_symbol_visibility: 'hidden',
    dependencies: [dpdk_dep.partial_dependency(compile_args: true, includes: true),
                   cc.find_library('dl', required: false)],
    pic: true,
    install: true)
mempool_driver = shared_library(
    'rte_mempool_hugeslab',
    link_whole: mempool_driver_archive,
    link_args: ['-Wl,-z,nodelete'],
    override_options: ['b_lundef=false'],
    install: true,
    install_dir: driver_folder)
