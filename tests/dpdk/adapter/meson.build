# Tests of the adapter's heap: lifetimes, the rte_malloc calls and their counts.
