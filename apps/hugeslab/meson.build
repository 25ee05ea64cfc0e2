hugeslab_program = executable('hugeslab',
                              'main.c',
                              'doctor.c', 'doctor_survey.c', 'doctor_trial.c',
                              c_args: '-DHUGESLAB_VERSION="@0@"'.format(meson.project_version()),
                              dependencies: [internal_dep, jansson_dep],
                              install: true)
install_man('../../man/hugeslab.1')
