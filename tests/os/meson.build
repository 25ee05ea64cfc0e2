heaps_dep = declare_dependency(
    link_with: static_library('os_heaps', 'heaps.c', 'pretend.c',
                              include_directories: private_include, dependencies: host_support_dep),
    include_directories: private_include,
    dependencies: [host_support_dep, numa_dep])

# create needs the host's one free page of 1 GiB to stay free.
foreach name : ['cold', 'confined', 'create', 'failure', 'process', 'shortage', 'supplied']
    program = executable(name + '_test', name + '_test.c', dependencies: [heaps_dep, hugeslab_dep])
    test(name, program, suite: 'os', timeout: 300, is_parallel: name != 'create')
    if name == 'cold'
        # Lazy binding is the default in a user's program.
        test('cold-static',
             executable('cold_static_test', objects: program.extract_all_objects(recursive: false),
                        link_args: '-Wl,-z,lazy', dependencies: [heaps_dep, internal_dep]),
             suite: 'os')
    endif
endforeach

test('hosts', executable('hosts_test', 'hosts_test.c', link_args: '-Wl,--wrap=mmap64',
                         dependencies: [heaps_dep, internal_dep]), suite: 'os')

test('parse', executable('parse_test', 'parse_test.c',
                         dependencies: [internal_dep, host_support_dep]), suite: 'os')

# scripts/test-numa runs this in a virtual machine.
executable('numa_test', 'numa_test.c', dependencies: [heaps_dep, hugeslab_dep])

# scripts/test-glibc builds this itself; here the linters find how it is compiled.
executable('old_glibc', 'old_glibc.c', dependencies: [hugeslab_dep, threads_dep],
           build_by_default: false)

if is_variable('hugeslab_program')
    test('doctor', executable('doctor_test', 'doctor_test.c',
                              dependencies: [heaps_dep, hugeslab_dep, jansson_dep]),
         args: hugeslab_program, suite: 'doctor')
endif
