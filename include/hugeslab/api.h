/* SPDX-License-Identifier: BSD-3-Clause */
/* Linkage and attribute macros of the public headers. */
#ifndef HUGESLAB_API_H
#define HUGESLAB_API_H

/* noplt binds a call at load time: lazy binding would run the dynamic linker on the data path. */
#if __has_attribute(noplt)
#define HSL_API __attribute__((visibility("default"), noplt))
#else
#define HSL_API __attribute__((visibility("default")))
#endif

/* Each library has one file that sets this to HSL_API, so inline functions are real symbols too. */
#ifndef HSL_INLINE
#define HSL_INLINE static inline __attribute__((always_inline, unused))
#endif

/*
 * An inline function that passes the size of the caller's struct to its namesake ending in _sized,
 * so that the struct can grow. It is no real symbol, as that could pass only the library's size.
 */
#define HSL_SIZED static inline __attribute__((always_inline, unused))

/* A piece of an inline function, and no part of the interface. */
#define HSL_PRIVATE static inline __attribute__((always_inline, unused))

#define HSL_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define HSL_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define HSL_NODISCARD __attribute__((warn_unused_result))

#endif
