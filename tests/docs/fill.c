/* SPDX-License-Identifier: BSD-3-Clause */
/* fill SIZE ALIGNMENT [SIZE ALIGNMENT...]: prints rows of the fill table in docs/sizing.md. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include <hugeslab/hugeslab.h>

#define HEAP_BYTES ((size_t)256 << 20)

static size_t parse(const char *text)
{
    struct hsl_error error;
    size_t bytes;

    if (hsl_size_parse(text, &bytes, &error) != 0)
        errx(EXIT_FAILURE, "%s", error.message);
    return bytes;
}

/* The objects are chained through their first word, which the smallest class has room for. */
static void print_row(struct hsl_lcore *lcore, size_t size, size_t align)
{
    void **newest = NULL, **object;
    size_t count = 0;

    for (; (object = hsl_alloc_aligned(lcore, size, align)) != NULL; count++) {
        *object = newest;
        newest = object;
    }
    if (count == 0)
        errx(EXIT_FAILURE, "%zu bytes do not fit, or %zu is no power of two up to %zu", size, align,
             HSL_MAX_ALIGN);
    printf("| %zu | %zu | %zu | %.0f%% |\n", size, align, hsl_usable_size(lcore, newest),
           100.0 * (double)(count * size) / HEAP_BYTES);
    for (; newest != NULL; newest = object) {
        object = *newest;
        hsl_free(lcore, newest);
    }
    hsl_lcore_flush(lcore);
}

int main(int argc, char **argv)
{
    struct hsl_config config = {.bytes_per_node = HEAP_BYTES, .pages = HSL_PAGES_ANY};
    struct hsl_error error;

    if (argc < 3 || argc % 2 == 0)
        errx(EXIT_FAILURE, "usage: fill SIZE ALIGNMENT [SIZE ALIGNMENT...]");
    struct hsl_heap *heap = hsl_heap_create(&config, &error);
    struct hsl_lcore *lcore = heap != NULL ? hsl_lcore_attach(heap, HSL_CPU_CURRENT, &error) : NULL;

    if (lcore == NULL)
        errx(EXIT_FAILURE, "%s", error.message);
    for (int i = 1; i < argc; i += 2)
        print_row(lcore, parse(argv[i]), parse(argv[i + 1]));
    hsl_heap_destroy(heap);
    return 0;
}
