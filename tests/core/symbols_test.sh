#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# symbols_test.sh LIBRARY ENGINE_ARCHIVE
# The library has no thread-local state, and the engine calls nothing that could wait.
set -euo pipefail

status=0

# refuse WHAT PATTERN FILE
refuse() {
    local symbols
    symbols=$(readelf --syms --wide "$3")
    if ! grep -q ' hsl_lcore_attach' <<<"$symbols"; then
        echo "$3 is not hugeslab, or has no symbols"
        status=1
    elif grep -E "$2" <<<"$symbols"; then
        echo "$3 has $1"
        status=1
    fi
}

refuse "thread-local state" ' TLS .* [0-9]+ \S+$| UND (pthread_[gs]etspecific|tss_)' "$1"
# Calls to __atomic_ functions go to libatomic, which takes locks.
refuse "calls that can wait or allocate" \
    ' UND (pthread_|mtx_|sem_|__atomic_|(sched_yield|\w*sleep|syscall|mmap|[mc]alloc|free)$)' "$2"
exit "$status"
