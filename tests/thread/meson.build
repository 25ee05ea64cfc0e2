test('thread', executable('thread_test', 'thread_test.c',
                          objects: hugeslab_thread_lib.extract_objects(thread_sources,
                                                                       thread_library_source),
                          dependencies: [core_fixture_dep, internal_dep],
                          link_args: '-Wl,--wrap=free',
                          override_options: ['optimization=1']),
     suite: 'thread', timeout: 120)

plugin = shared_module('plugin', 'plugin.c', link_with: hugeslab_thread_lib.get_static_lib(),
                       dependencies: [hugeslab_dep, threads_dep])
test('teardown', executable('teardown_test', 'teardown_test.c', include_directories: private_include,
                            dependencies: [hugeslab_thread_dep, host_support_dep]),
     suite: 'thread')
test('plugin', executable('plugin_test', 'plugin_test.c',
                          dependencies: [hugeslab_dep, host_support_dep, cc.find_library('dl')]),
     args: plugin, suite: 'thread')

if add_languages('cpp', native: false, required: false)
    test('thread-resource', executable('resource_test', 'resource_test.cpp',
                                dependencies: hugeslab_thread_dep),
         suite: 'thread')
endif
