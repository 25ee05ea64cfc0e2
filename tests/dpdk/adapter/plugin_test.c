/* SPDX-License-Identifier: BSD-3-Clause */
/* plugin_test EAL_OPTION... -- PLUGIN: DPDK keeps the addresses of a plug-in's telemetry commands.
 */
#include <dlfcn.h>

#include <rte_eal.h>

#include "support/unit.h"

static const char *path;

TEST(a_closed_plug_in_stays_mapped_and_works_again)
{
    for (int round = 0; round < 2; round++) {
        void *plugin = dlopen(path, RTLD_NOW | (round > 0 ? RTLD_NOLOAD : 0));

        fail_unless(plugin != NULL, "the plug-in is not loaded in round %d", round);
        assert_int_equal(((int (*)(void))dlsym(plugin, "plugin_work"))(), 0);
        assert_int_equal(dlclose(plugin), 0);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_closed_plug_in_stays_mapped_and_works_again)};

    path = argv[argc - 1];
    if (rte_eal_init(argc, argv) < 0)
        return EXIT_FAILURE;

    int failures = cmocka_run_group_tests(tests, NULL, NULL);

    return rte_eal_cleanup() != 0 || failures != 0;
}
