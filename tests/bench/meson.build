if not plain_host_build
    subdir_done()
endif

if jansson_dep.found()
    false_mallocs = []
    foreach name, one_object : {'passing_malloc': 0, 'broken_malloc': 1}
        false_mallocs += shared_module(name, 'false_malloc.c',
                                       c_args: '-DONE_OBJECT=@0@'.format(one_object))
    endforeach
    test('report', python, suite: 'bench', kwargs: python_test,
         args: [files('report_test.py'), bench_program, files('../../scripts/chart.py'),
                false_mallocs])
    capacity_test = executable('capacity_test', 'capacity_test.c', history_sources,
                               include_directories: [private_include, '..', '../../bench'],
                               dependencies: [hugeslab_dep, cmocka_dep, cc.find_library('m')])
endif

# The budgets are for the default build.
if (cc.get_id() == 'gcc' and host_machine.cpu_family() == 'x86_64' and
    get_option('optimization') == '3' and not get_option('checked') and
    not get_option('b_coverage') and cc.has_header('valgrind/callgrind.h'))
    hot_paths = executable('hot_paths', 'hot_paths.c', dependencies: hugeslab_thread_dep)
    test('budget', python, args: [files('budget_test.py'), hot_paths],
         suite: 'bench', kwargs: python_test)
endif
