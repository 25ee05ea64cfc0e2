/* SPDX-License-Identifier: BSD-3-Clause */
/* Set-up on hosts unlike this one, each in a child. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "heaps.h"
#include "pretend.h"

#define BYTES (16 * MIB)
#define ARM_PAGE (512 * MIB)
#define PAGES(kind) CONFIG(.bytes_per_node = BYTES, .pages = (kind))

static bool on_arm;

/* With --wrap, the library's mmap. On arm, this host's 2 MiB pages stand in for those of 512. */
void *__real_mmap64(void *address, size_t bytes, int access, int flags, int file, off_t offset);
__typeof__(__real_mmap64) __wrap_mmap64;

void *__wrap_mmap64(void *address, size_t bytes, int access, int flags, int file, off_t offset)
{
    unsigned shift = (unsigned)flags >> MAP_HUGE_SHIFT;

    if (on_arm && flags & MAP_HUGETLB) {
        if ((size_t)1 << shift != ARM_PAGE) {
            errno = shift == 21 || shift == 34 ? ENOMEM : EINVAL;
            return MAP_FAILED;
        }
        flags = (flags & ((1 << MAP_HUGE_SHIFT) - 1)) | 21 << MAP_HUGE_SHIFT;
    }
    return __real_mmap64(address, bytes, access, flags, file, offset);
}

static struct hsl_region region_of(const struct hsl_config *config)
{
    struct hsl_heap *heap = create(config);
    struct hsl_region region = *hsl_heap_region(heap, 0);

    assert_non_null(hsl_alloc(attach(heap, HSL_CPU_CURRENT), MIB));
    hsl_heap_destroy(heap);
    return region;
}

/* assert_refused() reads /proc. */
static struct hsl_error refusal(const struct hsl_config *config)
{
    struct hsl_error error;

    assert_null(hsl_heap_create(config, &error));
    return error;
}

CONFINED(without_proc, need_mount_namespace(); need_hugepages(2 * MIB, 8))
{
    pretend_empty("/proc");
    assert_int_equal(region_of(PAGES(HSL_PAGES_HUGETLB)).pages, HSL_PAGES_2M);
    assert_int_equal(region_of(PAGES(HSL_PAGES_4K)).pages, HSL_PAGES_4K);
    struct hsl_error error = refusal(SUPPLIED(map(BYTES, MAP_SHARED), BYTES));

    assert_contains(error.message, "cannot read /proc/thread-self/smaps");
}

static void *create_when_alone(void *unused)
{
    char line[64] = "";

    (void)unused;
    /* The main thread's files in /proc go empty when it has ended. */
    do
        read_line("/proc/self/maps", line, sizeof(line));
    while (line[0] != '\0' && usleep(1000) == 0);
    assert_int_equal(region_of(PAGES(HSL_PAGES_THP)).pages, HSL_PAGES_THP);
    assert_true(region_of(SUPPLIED(map(BYTES, MAP_SHARED), BYTES)).supplied);
    _exit(0);
}

CONFINED(after_the_main_thread_has_ended, need_thp())
{
    pthread_t thread;

    assert_int_equal(pthread_create(&thread, NULL, create_when_alone, NULL), 0);
    pthread_exit(NULL);
}

CONFINED(a_memory_limit_that_counts_hugepages_is_named, need_mount_namespace();
         need_hugepages(2 * MIB, 29))
{
    pretend_pod(true);
    assert_int_equal(region_of(CONFIG(.bytes_per_node = 54 * MIB)).pages, HSL_PAGES_2M);
    struct hsl_error error = refusal(CONFIG(.bytes_per_node = 58 * MIB));

    assert_int_equal(error.code, ENOMEM);
    assert_contains(error.message, "allows 64 MiB of memory (memory.max, which counts hugepages");
    /* 8 MiB in use, 58 for the heap, 1 and a 256th of overhead and 1 to spare make 69. */
    assert_contains(error.message, "\n  echo 72351744 > /sys/fs/cgroup/pod/memory.max");
}

CONFINED(one_that_does_not_is_no_obstacle, need_mount_namespace(); need_hugepages(2 * MIB, 40))
{
    pretend_pod(false);
    assert_int_equal(region_of(CONFIG(.bytes_per_node = 80 * MIB)).pages, HSL_PAGES_2M);
}

static void need_arm_stand_ins(void)
{
    need_mount_namespace();
    need_hugepages(2 * MIB, ARM_PAGE / (2 * MIB));
}

static void pretend_arm(void)
{
    pretend_arm_pools();
    pretend_empty("/proc");
    on_arm = true;
}

CONFINED(pages_of_512_mib_are_reserved, need_arm_stand_ins())
{
    pretend_arm();
    struct hsl_region region = region_of(CONFIG(.bytes_per_node = ARM_PAGE));

    assert_int_equal(region.page_size, ARM_PAGE);
    assert_int_equal(region.pages, HSL_PAGES_HUGETLB);
    struct hsl_error error = refusal(NULL);

    assert_contains(error.message, "(its 512 MiB pages serve only multiples of 512 MiB)");
    /* Transparent hugepages have that size too, so a small heap cannot have them. */
    assert_int_equal(region_of(PAGES(HSL_PAGES_ANY)).pages, HSL_PAGES_4K);
}

CONFINED(supplied_pages_have_their_real_size, need_mount_namespace())
{
    static const struct {
        size_t kernel_page, transparent, page_size;
        enum hsl_pages pages;
    } cases[] = {{ARM_PAGE, 0, ARM_PAGE, HSL_PAGES_HUGETLB},
                 {16 * GIB, 0, 16 * GIB, HSL_PAGES_HUGETLB},
                 {64 * KIB, BYTES, ARM_PAGE, HSL_PAGES_THP},
                 {64 * KIB, 0, 64 * KIB, HSL_PAGES_4K}};
    char *block = map(BYTES, MAP_PRIVATE);

    pretend_arm();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        pretend_file("/proc/thread-self/smaps",
                     "%lx-%lx rw-p 0 00:00 0\nKernelPageSize: %zu kB\nAnonHugePages: %zu kB\n",
                     (uintptr_t)block, (uintptr_t)block + BYTES, cases[i].kernel_page / KIB,
                     cases[i].transparent / KIB);
        struct hsl_region region = region_of(SUPPLIED(block, BYTES));

        assert_int_equal(region.page_size, cases[i].page_size);
        assert_int_equal(region.pages, cases[i].pages);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_proc),
        cmocka_unit_test(after_the_main_thread_has_ended),
        cmocka_unit_test(a_memory_limit_that_counts_hugepages_is_named),
        cmocka_unit_test(one_that_does_not_is_no_obstacle),
        cmocka_unit_test(pages_of_512_mib_are_reserved),
        cmocka_unit_test(supplied_pages_have_their_real_size),
    };

    return cmocka_run_group_tests(tests, stay_on_this_cpu, NULL);
}
