/* SPDX-License-Identifier: BSD-3-Clause */
/* plugin_test PLUGIN: nothing calls into a plug-in after it has been closed. */
#include <dlfcn.h>
#include <limits.h>

#include <hugeslab/hugeslab.h>

#include "support/host.h"
#include "support/threads.h"

static const char *path;

static void *open_use_and_close(void *heap)
{
    void *plugin = dlopen(path, RTLD_NOW);

    fail_unless(plugin != NULL, "%s", dlerror());

    int (*work)(struct hsl_heap *) = (int (*)(struct hsl_heap *))dlsym(plugin, "plugin_work");

    require(work(heap) == 0 && work(NULL) == 0);
    require(dlclose(plugin) == 0 && dlopen(path, RTLD_NOW | RTLD_NOLOAD) == NULL);
    return NULL;
}

static void do_nothing(void *context)
{
    (void)context;
}

/* Thread exit, fork and destroy each had a hook in it. A key left behind would run out. */
TEST(a_closed_plug_in_leaves_no_hook)
{
    struct hsl_config config = {.bytes_per_node = 4 << 20, .pages = HSL_PAGES_4K};
    struct hsl_heap *heap = hsl_heap_create(&config, NULL);
    struct hsl_node_stats stats;

    require(heap != NULL);
    for (int round = 0; round <= PTHREAD_KEYS_MAX; round++)
        thread_run(open_use_and_close, heap);
    child_run(do_nothing, NULL);
    require(hsl_stats_node(heap, HSL_NODE_ANY, &stats) == 0);
    assert_int_equal(stats.lcores, 0);
    hsl_heap_destroy(heap);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_closed_plug_in_leaves_no_hook)};

    path = argv[argc - 1];
    return cmocka_run_group_tests(tests, NULL, NULL);
}
