/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * operator new and delete, by their mangled names, so that C programs need not load a C++ library.
 * As the standard says, each derived form calls a simpler one, which the program may have replaced.
 * Behind the thread's cache they call malloc and free by name, as a C++ library's do. A program
 * that has its own has no heap and so no cache, and gets every call.
 */
#include <dlfcn.h>
#include <stdlib.h>

#include "base/atomic.h"
#include "base/util.h"
#include "malloc/family.h"
#include "malloc/identity.h"
#include "malloc/warn.h"

#define NEW "_Znwm"
#define NEW_ARRAY "_Znam"
#define DELETE "_ZdlPv"
#define DELETE_ARRAY "_ZdaPv"
#define SIZED "m"
#define ALIGNED "St11align_val_t"
#define NOTHROW "RKSt9nothrow_t"

/* libstdc++'s symbol versions. */
#define PLAIN_VERSION "GLIBCXX_3.4"
#define ALIGNED_VERSION "CXXABI_1.3.11"

#define OPERATOR(symbol, head)                                                                     \
    EXPORT head __asm__(symbol);                                                                   \
    head

/*
 * The C++ library's own operator. It calls malloc again, and knows how to run the new-handler and
 * to throw or catch. The first search needs no memory; the others serve a C program's plug-ins.
 */
static void *library_operator(_Atomic(void *) *known, const char *name, const char *version)
{
    void *function = atomic_load(known), *library;

    if (function == NULL)
        function = dlvsym(RTLD_NEXT, name, version);
    if (function == NULL && ((library = dlopen("libc++.so.1", RTLD_LAZY | RTLD_NOLOAD)) != NULL ||
                             (library = dlopen("libstdc++.so.6", RTLD_LAZY)) != NULL))
        function = dlsym(library, name);
    if (function == NULL)
        hsl_refuse("operator new failed, and there is no C++ library to throw std::bad_alloc");
    atomic_store(known, function);
    return function;
}

/* `object`, or if that is NULL what the library's counterpart of `self` makes of the arguments. */
#define OR_LIBRARY(object, self, name, version, ...)                                               \
    __extension__({                                                                                \
        static _Atomic(void *) known;                                                              \
        void *found = (object);                                                                    \
        found != NULL                                                                              \
            ? found                                                                                \
            : ((__typeof__(self) *)library_operator(&known, name, version))(__VA_ARGS__);          \
    })

/* aligned_alloc() takes only multiples of the alignment, and may answer 0 bytes with NULL. */
static void *try_aligned(size_t size, size_t align)
{
    void *object = hsl_alloc_aligned_cached(HSL_THREAD.lcore, size, align);

    if (HSL_LIKELY(object != NULL) || !is_power_of_two(align) || size > SIZE_MAX - align)
        return object;
    return aligned_alloc(align, align_up(max_size(size, 1), align));
}

HSL_PRIVATE void release(void *object)
{
    if (HSL_LIKELY(hsl_thread_window_holds(object)))
        hsl_free(HSL_THREAD.lcore, object);
    else
        free(object);
}

__attribute__((noinline)) static void *new_slow(size_t size)
{
    return OR_LIBRARY(malloc(size), new_slow, NEW, PLAIN_VERSION, size);
}

OPERATOR(NEW, void *new_one(size_t size))
{
    void *object = hsl_alloc_cached(HSL_THREAD.lcore, size);

    return HSL_LIKELY(object != NULL) ? object : new_slow(size);
}

OPERATOR(NEW ALIGNED, void *new_aligned(size_t size, size_t align))
{
    return OR_LIBRARY(try_aligned(size, align), new_aligned, NEW ALIGNED, ALIGNED_VERSION, size,
                      align);
}

OPERATOR(NEW_ARRAY, void *new_array(size_t size))
{
    return new_one(size);
}

OPERATOR(NEW_ARRAY ALIGNED, void *new_array_aligned(size_t size, size_t align))
{
    return new_aligned(size, align);
}

/* C cannot catch what a program's own operator throws, so the library calls those. */

OPERATOR(NEW NOTHROW, void *new_nothrow(size_t size, const void *tag))
{
    return OR_LIBRARY(hsl_drop_in_holds(new_one) ? malloc(size) : NULL, new_nothrow, NEW NOTHROW,
                      PLAIN_VERSION, size, tag);
}

OPERATOR(NEW_ARRAY NOTHROW, void *new_array_nothrow(size_t size, const void *tag))
{
    return OR_LIBRARY(hsl_drop_in_holds(new_one) && hsl_drop_in_holds(new_array) ? malloc(size)
                                                                                 : NULL,
                      new_array_nothrow, NEW_ARRAY NOTHROW, PLAIN_VERSION, size, tag);
}

OPERATOR(NEW ALIGNED NOTHROW, void *new_aligned_nothrow(size_t size, size_t align, const void *tag))
{
    return OR_LIBRARY(hsl_drop_in_holds(new_aligned) ? try_aligned(size, align) : NULL,
                      new_aligned_nothrow, NEW ALIGNED NOTHROW, ALIGNED_VERSION, size, align, tag);
}

OPERATOR(NEW_ARRAY ALIGNED NOTHROW,
         void *new_array_aligned_nothrow(size_t size, size_t align, const void *tag))
{
    return OR_LIBRARY(hsl_drop_in_holds(new_aligned) && hsl_drop_in_holds(new_array_aligned)
                          ? try_aligned(size, align)
                          : NULL,
                      new_array_aligned_nothrow, NEW_ARRAY ALIGNED NOTHROW, ALIGNED_VERSION, size,
                      align, tag);
}

OPERATOR(DELETE, void delete_one(void *object))
{
    release(object);
}

OPERATOR(DELETE ALIGNED, void delete_aligned(void *object, UNUSED size_t align))
{
    release(object);
}

OPERATOR(DELETE_ARRAY, void delete_array(void *object))
{
    delete_one(object);
}

OPERATOR(DELETE_ARRAY ALIGNED, void delete_array_aligned(void *object, size_t align))
{
    delete_aligned(object, align);
}

OPERATOR(DELETE SIZED, void delete_sized(void *object, UNUSED size_t size))
{
    delete_one(object);
}

OPERATOR(DELETE NOTHROW, void delete_nothrow(void *object, UNUSED const void *tag))
{
    delete_one(object);
}

OPERATOR(DELETE SIZED ALIGNED,
         void delete_sized_aligned(void *object, UNUSED size_t size, size_t align))
{
    delete_aligned(object, align);
}

OPERATOR(DELETE ALIGNED NOTHROW,
         void delete_aligned_nothrow(void *object, size_t align, UNUSED const void *tag))
{
    delete_aligned(object, align);
}

OPERATOR(DELETE_ARRAY SIZED, void delete_array_sized(void *object, UNUSED size_t size))
{
    delete_array(object);
}

OPERATOR(DELETE_ARRAY NOTHROW, void delete_array_nothrow(void *object, UNUSED const void *tag))
{
    delete_array(object);
}

OPERATOR(DELETE_ARRAY SIZED ALIGNED,
         void delete_array_sized_aligned(void *object, UNUSED size_t size, size_t align))
{
    delete_array_aligned(object, align);
}

OPERATOR(DELETE_ARRAY ALIGNED NOTHROW,
         void delete_array_aligned_nothrow(void *object, size_t align, UNUSED const void *tag))
{
    delete_array_aligned(object, align);
}
