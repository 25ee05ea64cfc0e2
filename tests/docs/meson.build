foreach name : ['links', 'layers', 'names']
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

# Guard zones would change the figures.
if plain_host_build and not get_option('checked')
    test('sizing', python,
         args: [files('sizing_test.py'), executable('fill', 'fill.c', dependencies: hugeslab_dep)],
         suite: 'docs', kwargs: python_test)
endif
