# One folder per layer, each a test suite.
subdir('support')
subdir('os')
subdir('core')
subdir('bench')
subdir('proofs')
subdir('docs')
subdir('install')
