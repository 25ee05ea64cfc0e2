# Tests of the adapter's heap: lifetimes, the rte_malloc calls and their counts.
foreach name : ['lifetime', 'routing']
    program = executable(name + '_test', name + '_test.c', kwargs: eal_program)
    foreach mode : ['no-huge', 'in-memory-va']
        test(name + '-' + mode, with_eal, args: [mode, program], kwargs: eal_test)
    endforeach
endforeach

plugin = shared_module('plugin', 'plugin.c', link_with: hugeslab_dpdk_lib.get_static_lib(),
                       dependencies: [hugeslab_dep, dpdk_dep])
test('closed-plugin', with_eal, kwargs: eal_test,
     args: ['no-huge', executable('plugin_test', 'plugin_test.c',
                                  dependencies: [dpdk_dep, host_support_dep, cc.find_library('dl')]),
            '--', plugin])
