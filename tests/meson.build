# One folder per layer, each a test suite.
subdir('support')
subdir('os')
subdir('core')
# The rest need this host's own tools and programs.
if meson.is_cross_build()
    subdir_done()
endif
subdir('bench')
subdir('proofs')
subdir('docs')
subdir('install')
subdir('thread')
subdir('malloc')
subdir('dpdk')
subdir('flows')
subdir('uring')
