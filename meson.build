project('hugeslab', 'c',
        version: '0.1.0',
        license: 'BSD-3-Clause',
        meson_version: '>=0.61',
        default_options: ['c_std=gnu11', 'cpp_std=c++17', 'warning_level=2', 'optimization=3',
                          'debug=true'])

cc = meson.get_compiler('c')
pkgconfig = import('pkgconfig')

add_project_arguments('-D_GNU_SOURCE', '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes',
                      '-Wvla', '-Wwrite-strings', language: 'c')
add_project_arguments('-DHSL_CHECKED=@0@'.format(get_option('checked').to_int()), language: 'c')
# Lazy binding would run the dynamic linker, and fault, on the data path.
add_project_link_arguments('-Wl,-z,now', language: 'c')

soversion = '1' # HSL_LAYOUT in hugeslab/inline.h
public_include = include_directories('include')
private_include = include_directories('include', 'src')

threads_dep = dependency('threads')
hwloc_dep = dependency('hwloc', version: '>=2.0')
numa_dep = dependency('numa')
dpdk_dep = dependency('libdpdk', version: '>=21.11', required: get_option('dpdk'),
                      include_type: 'system')
uring_dep = dependency('liburing', version: '>=2.3', required: get_option('uring'))
jansson_dep = dependency('jansson', required: get_option('programs'))
cmocka_dep = dependency('cmocka', required: get_option('tests'))
seccomp_dep = dependency('libseccomp', version: '>=2.5', required: get_option('tests'))

subdir('src')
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
