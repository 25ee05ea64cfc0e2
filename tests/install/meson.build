if add_languages('cpp', native: false, required: get_option('tests'))
    test('resource', executable('resource_test', 'consumer/use.cpp',
                                dependencies: [hugeslab_dep, threads_dep],
                                override_options: ['optimization=1', 'cpp_std=c++17']),
         suite: 'install')
endif
# Tells scripts/lint how to compile it.
executable('use', 'consumer/use.c', dependencies: hugeslab_dep, build_by_default: false)

if plain_host_build
    # Not beside other tests, as it first brings the build up to date.
    test('installed', python, args: [files('installed_test.py'), meson.project_build_root()],
         suite: 'install', is_parallel: false, kwargs: python_test)
    test('layout', python, args: [files('layout_test.py'), meson.project_build_root()],
         suite: 'install', kwargs: python_test)
    test('source', python, args: files('source_test.py'), suite: 'install', kwargs: python_test)
endif
