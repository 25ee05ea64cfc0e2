# A sanitizer has a malloc of its own, and an emulator would be preloaded too.
if not plain_host_build
    subdir_done()
endif

# meson's default has glibc write to every page of its blocks.
unperturbed = {'MALLOC_PERTURB_': '0'}
# By name, as LD_PRELOAD cannot hold a path with a space.
preload = {'LD_PRELOAD': 'libhugeslab-malloc.so',
           'LD_LIBRARY_PATH': meson.project_build_root() / 'src/malloc',
           'HUGESLAB_RESERVE': '128M'} + unperturbed
malloc_test = {'suite': 'malloc', 'timeout': 120, 'depends': hugeslab_malloc_lib}
# The compiler may not remove or reason about the calls under test.
malloc_user = {'c_args': '-fno-builtin', 'override_options': ['optimization=0', 'cpp_std=c++17']}

family_test = executable('family_test', 'family_test.c', include_directories: private_include,
                         dependencies: host_support_dep, kwargs: malloc_user)
test('family', family_test, env: preload, kwargs: malloc_test)
test('family-unpopulated', family_test, env: preload + {'HUGESLAB_PREFAULT': 'another'},
     kwargs: malloc_test)
test('family-on-glibc', family_test, kwargs: malloc_test)
test('process', executable('process_test', 'process_test.c', include_directories: private_include,
                           dependencies: host_support_dep, kwargs: malloc_user),
     env: preload, kwargs: malloc_test)

add_languages('cpp', native: false)
operator_args = meson.get_compiler('cpp').get_supported_arguments('-fsized-deallocation',
                                                                  '-Wno-sized-deallocation')
operators = shared_module('operators', 'operators.cpp', cpp_args: operator_args + '-DREPLACE=0',
                          kwargs: malloc_user)
test('operators', executable('operators', objects: operators.extract_objects('operators.cpp'),
                             link_language: 'cpp'),
     env: preload, kwargs: malloc_test)
test('operators-replaced', executable('operators_replaced', 'operators.cpp',
                                      cpp_args: operator_args + '-DREPLACE=1', kwargs: malloc_user),
     env: preload, kwargs: malloc_test)

if jansson_dep.found()
    subject = executable('subject', 'subject.c', kwargs: malloc_user)
    static_subject = executable('static_subject', objects: subject.extract_objects('subject.c'),
                                link_args: '-static')
    script_test = malloc_test + python_test + {
        'depends': [hugeslab_malloc_lib, hugeslab_program],
        'env': python_test['env'] + unperturbed + {
            'TEST_HUGESLAB': hugeslab_program.full_path(),
            'TEST_CHECKED': get_option('checked').to_string(),
        },
    }
    test('run', python, kwargs: script_test,
         args: [files('run_test.py'), hugeslab_malloc_lib, subject, static_subject, operators])
    test('guests', python, args: [files('guests_test.py'), hugeslab_malloc_lib, subject],
         kwargs: script_test)
    test('signals', python, args: files('signals_test.py'), kwargs: script_test)
    test('programs', python, args: files('programs_test.py'), kwargs: script_test)
endif
