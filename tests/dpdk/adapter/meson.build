# Tests of the adapter's heap: lifetimes, the rte_malloc calls and their counts.
foreach name : ['lifetime', 'routing']
    program = executable(name + '_test', name + '_test.c', kwargs: eal_program)
    foreach mode : ['no-huge', 'in-memory-va']
        test(name + '-' + mode, with_eal, args: [mode, program], kwargs: eal_test)
    endforeach
endforeach
