foreach name : ['links', 'layers']
    test(name, python, args: files(name + '_test.py'), suite: 'docs', kwargs: python_test)
endforeach

if plain_host_build
    example_libraries = [hugeslab_lib]
    foreach adapter : ['dpdk', 'thread', 'uring']
        example_libraries += get_variable('hugeslab_@0@_lib'.format(adapter), [])
    endforeach
    test('examples', python,
         args: [files('examples_test.py'), meson.project_build_root(),
                executable('ordinary', 'ordinary.c', dependencies: seccomp_dep)],
         depends: example_libraries, suite: 'docs', kwargs: python_test)
endif
