# A user's project. source_test.py adds subprojects/hugeslab.wrap where it wants one.
project('consumer', 'c', 'cpp', default_options: ['c_std=c11', 'cpp_std=c++17', 'debug=false'])

hugeslab = dependency('hugeslab')
executable('use_c', 'use.c', dependencies: hugeslab)
executable('use_cpp', 'use.cpp', dependencies: [hugeslab, dependency('threads')])
