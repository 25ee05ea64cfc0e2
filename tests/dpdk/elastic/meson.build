elastic_test = executable('elastic_mempool_test', 'elastic_test.c', kwargs: eal_program)
foreach mode : ['no-huge', 'in-memory-pa']
    test('elastic-' + mode, with_eal, args: [mode, elastic_test], kwargs: eal_test)
endforeach

test('elastic-secondary', with_eal, kwargs: eal_test,
     args: ['shared-va', executable('elastic_secondary_test', 'secondary_test.c', kwargs: eal_program),
            '--proc-type=auto'])

test('elastic-shifting', with_eal, kwargs: eal_test,
     args: ['in-memory-va', executable('shifting_test', 'shifting_test.c',
                                       dependencies: [shifting_traffic_dep, host_support_dep])])

if plain_host_build
    test('elastic-benchmark', python, suite: 'dpdk', kwargs: python_test,
         args: [files('benchmark_test.py'), elastic_bench])
endif
