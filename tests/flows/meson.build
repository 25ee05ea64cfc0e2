if not is_variable('hugeslab_flows')
    subdir_done()
endif

foreach name : ['flows', 'frames', 'time']
    test(name, python, kwargs: python_test, suite: 'flows',
         args: [files(name + '_test.py'), hugeslab_flows])
endforeach
