if not is_variable('hugeslab_flows')
    subdir_done()
endif

test('flows', python, kwargs: python_test, suite: 'flows',
     args: [files('flows_test.py'), hugeslab_flows])
