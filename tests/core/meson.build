# Two more copies of the engine, to use in place of internal_dep. The set-up code is the library's.
setup_objects = hugeslab_lib.get_shared_lib().extract_objects(setup_sources)
checked_args = ['-UHSL_CHECKED', '-DHSL_CHECKED=1']
checked_engine_dep = declare_dependency(
    link_with: static_library('checked_engine', engine_sources, objects: setup_objects,
                              c_args: checked_args, include_directories: private_include,
                              override_options: ['optimization=1']),
    compile_args: checked_args,
    include_directories: private_include,
    dependencies: [hwloc_dep, numa_dep])

# Not found where the compiler lacks AddressSanitizer, or the build has a sanitizer that excludes it.
asan_args = ['-fsanitize=address', '-fno-omit-frame-pointer']
asan_engine_dep = dependency('', required: false)
if (get_option('b_sanitize') not in ['thread', 'memory'] and not meson.is_cross_build()
    and cc.links('int main(void) { return 0; }', args: asan_args, name: 'AddressSanitizer'))
    asan_engine_dep = declare_dependency(
        link_with: static_library('asan_engine', engine_sources, objects: setup_objects,
                                  c_args: asan_args, include_directories: private_include,
                                  override_options: ['optimization=1']),
        compile_args: asan_args,
        link_args: asan_args,
        include_directories: private_include,
        dependencies: [hwloc_dep, numa_dep])
endif

# "core/fixture.h". List it before the engine, which may be any of the three.
core_fixture_dep = declare_dependency(
    link_whole: static_library('core_fixture', 'fixture.c', 'fixture_mishaps.c', 'fixture_objects.c',
                               include_directories: private_include,
                               dependencies: host_support_dep),
    dependencies: host_support_dep)

# Each is compiled once. In a plain, native build it runs on the checked engine too.
plain_and_native = get_option('b_sanitize') == 'none' and not meson.is_cross_build()
foreach name : ['alloc', 'budget', 'bulk', 'check', 'cost', 'debug', 'density', 'dump', 'lcore',
                'misuse', 'node', 'profile',
                'pool', 'pool_create', 'pool_life', 'elastic', 'elastic_process',
                'realloc', 'remote', 'reuse', 'stats', 'stranding']
    program = executable(name + '_test', name + '_test.c',
                         dependencies: [core_fixture_dep, internal_dep],
                         override_options: ['optimization=1'])
    test(name, program, suite: 'core', timeout: 120)
    if plain_and_native and not get_option('checked') and name not in ['cost', 'density']
        test(name + '-checked',
             executable(name + '_checked_test', objects: program.extract_objects(name + '_test.c'),
                        dependencies: [core_fixture_dep, checked_engine_dep]),
             suite: 'core', timeout: 120)
    endif
endforeach

test('checked', executable('checked_test', 'checked_test.c',
                           dependencies: [core_fixture_dep, checked_engine_dep],
                           override_options: ['optimization=1']),
     suite: 'core', timeout: 120)

skipping = {'args': ['-c', 'echo "skipped: this build cannot run under that tool"; exit 77'],
            'suite': 'core'}
if asan_engine_dep.found()
    asan_test = executable('asan_test', 'tools_test.c',
                           dependencies: [core_fixture_dep, asan_engine_dep],
                           override_options: ['optimization=1'])
    test('asan', asan_test, suite: 'core', timeout: 120)
    # Only the program has the sanitizer, as with an installed library.
    test('asan-program', executable('asan_program_test', link_args: asan_args,
                                    objects: asan_test.extract_objects('tools_test.c'),
                                    dependencies: [core_fixture_dep, internal_dep]),
         suite: 'core', timeout: 120)
else
    test('asan', find_program('sh'), kwargs: skipping)
endif
if plain_and_native and cc.has_header('valgrind/memcheck.h')
    # Valgrind 3.19 gives up on clang's DWARF 5.
    test('valgrind', executable('valgrind_test', 'tools_test.c', c_args: '-DUNDER_VALGRIND',
                                link_args: '-Wl,--strip-debug',
                                dependencies: [core_fixture_dep, internal_dep],
                                override_options: ['optimization=1']),
         suite: 'core', timeout: 120)
else
    test('valgrind', find_program('sh'), kwargs: skipping)
endif

test('kernel', executable('kernel_test', 'kernel_test.c', include_directories: private_include,
                          dependencies: [hugeslab_dep, host_support_dep],
                          override_options: ['optimization=1']),
     suite: 'core', timeout: 120)
test('symbols', find_program('symbols_test.sh'), suite: 'core',
     args: [hugeslab_lib.get_shared_lib(),
            static_library('engine_alone',
                           objects: hugeslab_lib.get_shared_lib().extract_objects(engine_sources))])

