# One folder per layer, each a test suite.
