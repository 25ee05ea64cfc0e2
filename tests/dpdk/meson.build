if not dpdk_dep.found() or not jansson_dep.found()
    subdir_done()
endif

with_eal = find_program('with-eal')
eal_test = {'suite': 'dpdk', 'timeout': 180, 'depends': mempool_driver}
load_driver = ['-d', mempool_driver.full_path()]
eal_dependencies = [hugeslab_dpdk_dep, host_support_dep, jansson_dep]
eal_program = {
    'link_with': static_library('eal_fixture', 'fixture.c', dependencies: eal_dependencies,
                                include_directories: private_include),
    'dependencies': eal_dependencies,
    'include_directories': private_include,
}

adapter_test = executable('adapter_test', 'adapter_test.c', 'dma_test.c', 'heap_test.c',
                          'malloc_test.c', 'mempool_test.c', 'telemetry_test.c',
                          kwargs: eal_program)
# Each way to populate a mempool, with and without the driver, meets both kinds of IOVA.
foreach mode, driver : {'no-huge': [], 'in-memory-va': load_driver, 'in-memory-pa': [],
                        'legacy-va': [], 'legacy-pa': [], 'shared-pa': load_driver}
    # Other tests may take the one 1 GiB page.
    test('adapter-' + mode, with_eal, args: [mode, adapter_test, driver], kwargs: eal_test,
         is_parallel: mode != 'legacy-pa')
endforeach

driver_test = executable('driver_test', 'driver_test.c', kwargs: eal_program)
foreach mode : ['no-huge', 'in-memory-pa']
    test('driver-' + mode, with_eal, args: [mode, driver_test, load_driver], kwargs: eal_test)
endforeach

# The libraries are this build's own: they find either tool at run time.
if plain_host_build and cc.links('int main(void) { return 0; }', args: '-fsanitize=address',
                                 name: 'AddressSanitizer')
    # EAL's usual address lies in the sanitizer's shadow, and a secondary needs a fixed one.
    test('bad-put-asan', with_eal, kwargs: eal_test,
         args: ['shared-va', executable('bad_put_asan_test', 'bad_put_test.c', kwargs: eal_program,
                                        link_args: '-fsanitize=address'),
                load_driver, '--proc-type=auto', '--base-virtaddr=0x200000000000'])
endif
bad_put_test = executable('bad_put_test', 'bad_put_test.c', kwargs: eal_program)
if get_option('checked')
    test('bad-put-checked', with_eal, args: ['no-huge', bad_put_test, load_driver], kwargs: eal_test)
elif plain_host_build and cc.has_header('valgrind/memcheck.h')
    test('bad-put-valgrind', with_eal, args: ['no-huge', bad_put_test, load_driver],
         env: {'UNDER': 'valgrind -q --error-exitcode=1'}, kwargs: eal_test)
endif

# For the virtual machine of scripts/test-numa.
executable('nodes_test', 'nodes_test.c', kwargs: eal_program)

# For more kills: meson test secondary --test-args=200
test('secondary', with_eal, kwargs: eal_test + {'timeout': 600},
     args: ['shared-va', executable('secondary_test', 'secondary_test.c', kwargs: eal_program),
            load_driver, '--vdev=net_null0', '--', '10'])

if plain_host_build
    test('stock', python, args: [files('stock_test.py'), mempool_driver], suite: 'dpdk',
         kwargs: python_test)

    forward = executable('forward', 'forward.c',
                         dependencies: [dpdk_dep, cc.find_library('dl', required: false)])
    eal_only = executable('eal_only', 'eal_only.c', dependencies: dpdk_dep)
    other_plugin = shared_module('other_plugin', 'other_plugin.c', dependencies: dpdk_dep)
    test('loading', python, suite: 'dpdk', kwargs: python_test,
         args: [files('loading_test.py'), mempool_driver, forward, eal_only, other_plugin])

    # scripts/test-af-xdp runs this in a virtual machine too.
    xdp_send = executable('xdp_send', 'xdp_send.c', dependencies: hugeslab_dpdk_dep)
    test('af-xdp', python, args: [files('af_xdp_test.py'), mempool_driver, xdp_send],
         suite: 'dpdk', kwargs: python_test)
endif

subdir('adapter')
subdir('elastic')
subdir('observe')
