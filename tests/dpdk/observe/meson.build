# Tests that look at a running DPDK program: telemetry, the dump and the profiler.
