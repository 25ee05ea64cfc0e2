test('thread', executable('thread_test', 'thread_test.c',
                          objects: hugeslab_thread_lib.extract_objects(thread_sources),
                          dependencies: [core_fixture_dep, internal_dep],
                          override_options: ['optimization=1']),
     suite: 'thread', timeout: 120)
