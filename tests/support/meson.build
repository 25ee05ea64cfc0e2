# Included as "support/NAME.h".
host_support_dep = declare_dependency(
    link_with: static_library('host_support', 'host.c', include_directories: '..',
                              dependencies: [cmocka_dep, seccomp_dep]),
    include_directories: '..',
    dependencies: [cmocka_dep, seccomp_dep, threads_dep])
