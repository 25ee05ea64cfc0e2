project('hugeslab', 'c',
        version: '0.2.0', # as in hugeslab/version.h
        license: 'BSD-3-Clause',
        meson_version: '>=0.61',
        default_options: ['c_std=gnu11', 'cpp_std=c++17', 'warning_level=2', 'optimization=3',
                          'debug=true'])

cc = meson.get_compiler('c')
pkgconfig = import('pkgconfig')

needs = 'hugeslab needs 64-bit Linux with glibc 2.28 or later'
if host_machine.system() != 'linux' or cc.sizeof('void *') != 8
    error(needs + ', and this compiler builds for another kind of system')
endif
glibc_minor = cc.get_define('__GLIBC_MINOR__', prefix: '#include <limits.h>')
if glibc_minor == '' or cc.get_define('__UCLIBC__', prefix: '#include <limits.h>') != ''
    error(needs + ', and this compiler builds for another C library, such as musl on Alpine. ' +
          'Build and run it on a system or in a container image that has glibc')
elif glibc_minor.to_int() < 28
    error(needs + ', and this compiler builds for glibc 2.' + glibc_minor)
endif

add_project_arguments('-D_GNU_SOURCE', '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes',
                      '-Wvla', '-Wwrite-strings', language: 'c')
add_project_arguments('-DHSL_CHECKED=@0@'.format(get_option('checked').to_int()), language: 'c')
# Lazy binding would run the dynamic linker, and fault, on the data path.
add_project_link_arguments('-Wl,-z,now', language: 'c')

soversion = '2' # HSL_LAYOUT in hugeslab/inline.h
public_include = include_directories('include')
private_include = include_directories('include', 'src')

# Under a prefix that the dynamic linker may not search, the installed files find each other.
in_system_path = get_option('prefix') == '/usr'
program_rpath = in_system_path ? '' : '$ORIGIN/..' / get_option('libdir')
library_rpath = in_system_path ? '' : '$ORIGIN'

programs_option = get_option('programs').disable_auto_if(meson.is_subproject())
tests_option = get_option('tests').disable_auto_if(meson.is_subproject())

threads_dep = dependency('threads')
hwloc_dep = dependency('hwloc', version: '>=2.1')
numa_dep = dependency('numa')
dpdk_dep = dependency('libdpdk', version: '>=21.11', required: get_option('dpdk'),
                      include_type: 'system')
uring_dep = dependency('liburing', version: '>=2.3', required: get_option('uring'))
jansson_dep = dependency('jansson', required: programs_option)
cmocka_dep = dependency('cmocka', required: tests_option)
seccomp_dep = dependency('libseccomp', version: '>=2.5', required: tests_option)

subdir('src')
if uring_dep.found() and not programs_option.disabled()
    subdir('apps/echo')
endif
if jansson_dep.found() and dpdk_dep.found()
    subdir('apps/flows')
endif
if jansson_dep.found()
    subdir('apps/hugeslab')
    subdir('bench')
endif
if cmocka_dep.found() and seccomp_dep.found()
    subdir('tests')
endif
