# A test runs the traffic too.
shifting_traffic_dep = declare_dependency(
    link_with: static_library('shifting_traffic', 'traffic.c', dependencies: hugeslab_dpdk_dep,
                              include_directories: private_include),
    include_directories: [private_include, '.'],
    dependencies: hugeslab_dpdk_dep)
elastic_bench = executable('hugeslab-elastic', 'main.c',
                           dependencies: [shifting_traffic_dep, jansson_dep])
