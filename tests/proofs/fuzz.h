/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef TESTS_PROOFS_FUZZ_H
#define TESTS_PROOFS_FUZZ_H

#include <stddef.h>
#include <stdint.h>

/* libFuzzer's entry point. Aborts on a finding, and otherwise returns 0. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
