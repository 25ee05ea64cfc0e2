if not uring_dep.found()
    subdir_done()
endif

uring_test_deps = [core_fixture_dep, internal_dep, uring_dep, cc.find_library('dl')]
uring_test_common = static_library('uring_common', 'common.c', dependencies: uring_test_deps)
uring_objects = hugeslab_uring_lib.get_shared_lib().extract_all_objects(recursive: false)
foreach name : ['buffers', 'kernel', 'send', 'table']
    test(name, executable(name + '_test', name + '_test.c', objects: uring_objects,
                          link_with: uring_test_common, dependencies: uring_test_deps,
                          override_options: ['optimization=1']),
         suite: 'uring', timeout: 120)
endforeach

if is_variable('hugeslab_echo')
    test('echo', python, args: [files('echo_test.py'), hugeslab_echo], suite: 'uring',
         kwargs: python_test)
endif
