test('parse', executable('parse_test', 'parse_test.c',
                         dependencies: [internal_dep, host_support_dep]), suite: 'os')
