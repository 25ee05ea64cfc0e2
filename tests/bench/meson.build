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
    test('capacity', capacity_test, suite: 'bench', timeout: 120)
endif

# The budgets are for the default build.
if (cc.get_id() == 'gcc' and host_machine.cpu_family() == 'x86_64' and
    get_option('optimization') == '3' and not get_option('checked') and
    not get_option('b_coverage') and cc.has_header('valgrind/callgrind.h'))
    hot_paths = executable('hot_paths', 'hot_paths.c', dependencies: hugeslab_thread_dep)
    test('budget', python, args: [files('budget_test.py'), hot_paths],
         suite: 'bench', kwargs: python_test)
endif

# The engine and its caller report each access, to lines.c in place of ThreadSanitizer. The static
# library supplies the rest, which makes the heap.
sharing_args = ['-fsanitize=thread', '-fno-builtin', '-U_FORTIFY_SOURCE']
if cc.has_multi_arguments(sharing_args)
    sharing_traced = static_library('sharing_traced', 'sharing.c', engine_sources,
                                    c_args: sharing_args + cc.get_supported_arguments('-Wno-tsan'),
                                    include_directories: [private_include, '../../bench'],
                                    override_options: ['optimization=1'], build_by_default: false)
    executable('hugeslab-sharing', 'lines.c', '../proofs/hooks.c', link_whole: sharing_traced,
               include_directories: '..', dependencies: internal_dep, build_by_default: false,
               link_args: '-Wl,--wrap=memcpy,--wrap=memmove,--wrap=memset,--wrap=memcmp')
endif
