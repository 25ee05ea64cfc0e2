/* SPDX-License-Identifier: BSD-3-Clause */
/* A user's C program: the inline fast path, a library call, and the set-up code's dependencies. */
#include <stdio.h>
#include <string.h>

#include <hugeslab/hugeslab.h>

int main(void)
{
    struct hsl_config config = {.bytes_per_node = 16 << 20, .pages = HSL_PAGES_4K};
    struct hsl_error error;

    puts("started");
    fflush(stdout);
    struct hsl_heap *heap = hsl_heap_create(&config, &error);
    struct hsl_lcore *lcore = heap != NULL ? hsl_lcore_attach(heap, HSL_CPU_CURRENT, &error) : NULL;

    if (lcore == NULL) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    char *text = hsl_alloc(lcore, 100);

    if (text == NULL || !hsl_heap_owns(heap, text))
        return 1;
    snprintf(text, 100, "finished");
    puts(text);
    hsl_free(lcore, text);
    hsl_heap_destroy(heap);
    return 0;
}
