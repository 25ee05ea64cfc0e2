/* SPDX-License-Identifier: BSD-3-Clause */
/* What programs rely on in glibc's malloc. Runs on glibc too, which proves the expectations. */
#include <dlfcn.h>
#include <malloc.h>
#include <unistd.h>

#include "malloc/drop_in.h"

/* Hidden from the compiler, which knows that these must fail. */
static volatile size_t huge = SIZE_MAX, half = SIZE_MAX / 2 + 2, odd = 48, zero = 0;

#define assert_fails(call, code)                                                                   \
    do {                                                                                           \
        errno = 0;                                                                                 \
        require((call) == NULL);                                                                   \
        assert_int_equal(errno, code);                                                             \
    } while (0)

static void check_and_free(void *object, size_t size, size_t align)
{
    require(object != NULL);
    assert_int_equal((uintptr_t)object % align, 0);
    require(malloc_usable_size(object) >= size);
    memset(object, 0xff, malloc_usable_size(object));
    free(object);
}

TEST(every_size_is_aligned_and_usable)
{
    for (size_t size = 1; size < 2 * RESERVE; size += size / 2 + 1)
        check_and_free(malloc(size), size, 16);
}

TEST(size_zero_gives_distinct_objects)
{
    void *objects[] = {malloc(zero),        malloc(zero),       calloc(zero, 5),
                       realloc(NULL, zero), memalign(64, zero), aligned_alloc(4096, zero)};

    for (size_t i = 0; i < COUNT_OF(objects); i++) {
        for (size_t j = 0; j < i; j++)
            require(objects[i] != objects[j]);
    }
    for (size_t i = 0; i < COUNT_OF(objects); i++)
        check_and_free(objects[i], 0, 16);
    assert_int_equal(malloc_usable_size(NULL), 0);
}

TEST(impossible_sizes_fail_with_enomem)
{
    void *object = filled(100, 7), *result = &result;

    assert_fails(malloc(huge), ENOMEM);
    assert_fails(malloc(huge - 8), ENOMEM);
    assert_fails(malloc(huge / 4), ENOMEM);
    assert_fails(calloc(half, 2), ENOMEM);
    assert_fails(realloc(object, huge), ENOMEM);
    assert_fails(reallocarray(object, half, 2), ENOMEM);
    assert_fails(aligned_alloc(64, huge - 63), ENOMEM);
    assert_fails(memalign(4096, huge), ENOMEM);
    assert_fails(valloc(huge), ENOMEM);
    assert_fails(pvalloc(huge - 5), ENOMEM);
    assert_int_equal(posix_memalign(&result, 64, huge), ENOMEM);
    assert_ptr_equal(result, &result);
    require(holds_only(object, 100, 7));
    free(object);
}

TEST(calloc_clears_used_memory)
{
    for (size_t size = 1; size < 2 * RESERVE; size += size * 3 / 2 + 1) {
        for (int round = 0; round < (size < MIB ? 100 : 2); round++) {
            void *object = calloc(size, 1);

            require(object != NULL && holds_only(object, size, 0));
            check_and_free(object, size, 16);
        }
    }
}

TEST(realloc_keeps_contents_up_and_down)
{
    size_t size = 1;
    char *object = filled(size, 1);

    for (; size < RESERVE; size *= 3) {
        object = reallocarray(object, size, 3);
        require(object != NULL && holds_only(object, size, 1));
        memset(object + size, 1, 2 * size);
    }
    while ((size /= 5) > 0) {
        object = realloc(object, size);
        require(object != NULL && holds_only(object, size, 1));
    }
    assert_fails(realloc(object, zero), 0);
}

TEST(every_alignment_is_served)
{
    size_t page = getpagesize();

    for (size_t align = 8; align <= 16 * MIB; align *= 2) {
        void *object = NULL;

        assert_int_equal(posix_memalign(&object, align, 100), 0);
        check_and_free(object, 100, align);
        check_and_free(aligned_alloc(align, align + 1), align + 1, align);
        check_and_free(memalign(align, 1), 1, align);
    }
    check_and_free(memalign(zero, 10), 10, 16);
    check_and_free(memalign(odd, 10), 10, 64);
    check_and_free(valloc(10), 10, page);
    check_and_free(pvalloc(page + 1), 2 * page, page);
}

TEST(bad_alignments_fail_with_einval)
{
    void *object;

    assert_int_equal(posix_memalign(&object, zero, 1), EINVAL);
    assert_int_equal(posix_memalign(&object, 4, 1), EINVAL);
    assert_int_equal(posix_memalign(&object, odd, 1), EINVAL);
    assert_fails(memalign(half, 1), EINVAL);
}

TEST(free_keeps_errno)
{
    for (size_t size = 1; size < 2 * RESERVE; size *= 8) {
        void *object = malloc(size);

        errno = EDOM;
        free(object);
        free(NULL);
        assert_int_equal(errno, EDOM);
    }
}

TEST(sized_frees_free)
{
    void (*sized)(void *, size_t) = dlsym(RTLD_DEFAULT, "free_sized");
    void (*aligned)(void *, size_t, size_t) = dlsym(RTLD_DEFAULT, "free_aligned_sized");
    void *object = NULL;

    if (getenv("LD_PRELOAD") == NULL)
        skip_because("they are newer than this glibc may be");
    require(sized != NULL && aligned != NULL);
    for (size_t total = 0; total < 2 * RESERVE; total += 16 * KIB) {
        sized(object = malloc(16 * KIB), 16 * KIB);
        aligned(aligned_alloc(64, 16 * KIB), 64, 16 * KIB);
    }
    require(in_heap(object) && mallinfo2().uordblks < MIB);
}

#define ZEROED 0x40

TEST(jemallocs_calls_mix_with_the_family)
{
    void *(*mallocx)(size_t, int) = dlsym(RTLD_DEFAULT, "mallocx");
    void *(*rallocx)(void *, size_t, int) = dlsym(RTLD_DEFAULT, "rallocx");
    size_t (*xallocx)(void *, size_t, size_t, int) = dlsym(RTLD_DEFAULT, "xallocx");
    size_t (*sallocx)(void *, int) = dlsym(RTLD_DEFAULT, "sallocx");
    size_t (*nallocx)(size_t, int) = dlsym(RTLD_DEFAULT, "nallocx");
    void (*dallocx)(void *, int) = dlsym(RTLD_DEFAULT, "dallocx");
    void (*sdallocx)(void *, size_t, int) = dlsym(RTLD_DEFAULT, "sdallocx");

    if (getenv("LD_PRELOAD") == NULL)
        skip_because("glibc has none of them");
    for (size_t size = 1; size < 4 * MIB; size = size * 3 + 1) {
        for (int shift = 0; shift <= 12; shift += 6) {
            check_and_free(mallocx(size, shift), nallocx(size, shift), 1 << shift);
            char *object = mallocx(size, shift | ZEROED);
            size_t room = sallocx(object, 0);

            require(room == malloc_usable_size(object) && holds_only(object, room, 0));
            assert_int_equal(xallocx(object, 2 * room, 0, 0), room);
            object = rallocx(memset(object, 7, room), 2 * room, shift | ZEROED);
            require(holds_only(object, room, 7) && holds_only(object + room, room, 0));
            object = rallocx(object, size, shift);
            require(holds_only(object, size, 7));
            check_and_free(object, size, 1 << shift);
        }
    }
    for (size_t total = 0; total < 2 * RESERVE; total += 16 * KIB) {
        dallocx(malloc(16 * KIB), 0);
        sdallocx(malloc(16 * KIB), 16 * KIB, 0);
    }
    require(mallinfo2().uordblks < MIB);
    require(mallocx(huge, 0) == NULL && nallocx(huge, 0) == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_size_is_aligned_and_usable),
        cmocka_unit_test(size_zero_gives_distinct_objects),
        cmocka_unit_test(impossible_sizes_fail_with_enomem),
        cmocka_unit_test(calloc_clears_used_memory),
        cmocka_unit_test(realloc_keeps_contents_up_and_down),
        cmocka_unit_test(every_alignment_is_served),
        cmocka_unit_test(bad_alignments_fail_with_einval),
        cmocka_unit_test(free_keeps_errno),
        cmocka_unit_test(sized_frees_free),
        cmocka_unit_test(jemallocs_calls_mix_with_the_family),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
