hugeslab_program = executable(
    'hugeslab',
    'main.c',
    'doctor.c', 'doctor_survey.c', 'doctor_trial.c',
    'run.c', 'run_command.c', 'run_profile.c', 'run_report.c', 'run_signals.c', 'run_witness.c',
    'top.c', 'top_connect.c', 'top_fetch.c', 'top_prometheus.c', 'top_screen.c', 'top_sites.c',
    'top_terminal.c',
    objects: hugeslab_malloc_lib.extract_objects('settings.c'),
    c_args: ['-DHUGESLAB_VERSION="@0@"'.format(meson.project_version()),
             '-DHUGESLAB_LIBDIR="@0@"'.format(get_option('libdir')),
             '-DHUGESLAB_FULL_LIBDIR="@0@"'.format(get_option('prefix') / get_option('libdir'))],
    dependencies: [internal_dep, jansson_dep],
    install: true)
install_man('../../man/hugeslab.1')
