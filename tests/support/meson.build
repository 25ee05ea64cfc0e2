# Included as "support/NAME.h".
host_support_dep = declare_dependency(
    link_with: static_library('host_support', 'host.c', include_directories: '..',
                              dependencies: [cmocka_dep, seccomp_dep]),
    include_directories: '..',
    dependencies: [cmocka_dep, seccomp_dep, threads_dep])

# For tests in Python, which import tap.py and commands.py from here.
python = find_program('python3')
python_test = {'protocol': 'tap', 'timeout': 300,
               'env': {'PYTHONPATH': meson.current_source_dir(), 'PYTHONDONTWRITEBYTECODE': '1'}}
# Otherwise this build's libraries do not work in the host's own programs and tools.
plain_host_build = get_option('b_sanitize') == 'none' and not meson.is_cross_build()
