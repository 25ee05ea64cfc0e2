/* SPDX-License-Identifier: BSD-3-Clause */
/* This process's part of the report. Without `hugeslab run` there is none, and nothing is kept. */
#ifndef HSL_MALLOC_RECORD_H
#define HSL_MALLOC_RECORD_H

#include "malloc/report.h"

/* NULL without a report. */
extern struct program *hsl_record __attribute__((visibility("hidden")));

/* Before and after set-up. `id` is the report's, or -1. */
void hsl_record_open(int id, const char *name, bool is_command);
void hsl_record_ready(void);
void hsl_record_refusal(void);
void hsl_record_no_heap(void);

/* The rest need hsl_record. */

/* After an allocation from the heap that the cache may not have served. */
void hsl_record_use(const void *object, size_t size);

/* A block of glibc's begins or ends; `room` is its usable size. */
void hsl_record_outside(size_t room);
void hsl_record_outside_end(size_t room);

/* Comes before hsl_record_outside(), for a block that a larger heap would have held. */
void hsl_record_overflow(size_t size);

#endif
