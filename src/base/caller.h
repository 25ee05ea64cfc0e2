/* SPDX-License-Identifier: BSD-3-Clause */
/* Who asked for an allocation, for the profiler and the checked build. Only slow paths make one. */
#ifndef HSL_BASE_CALLER_H
#define HSL_BASE_CALLER_H

struct hsl_caller {
    const void *site;  /* the return address into the program */
    const void *frame; /* its frame pointer, if it keeps one */
    const char *type;  /* of rte_malloc(), or NULL */
};

/*
 * This gives its function a frame. A function with a fast path therefore passes its return address
 * to another, by a tail call, which uses CALLER_AT.
 */
#define CALLER_AT(site, type)                                                                      \
    (&(const struct hsl_caller){site, *(const void *const *)__builtin_frame_address(0), type})
#define RETURN_ADDRESS __builtin_return_address(0)
#define CALLER CALLER_AT(RETURN_ADDRESS, NULL)
#define FREE_SITE (HSL_CHECKED ? RETURN_ADDRESS : NULL)

#endif
