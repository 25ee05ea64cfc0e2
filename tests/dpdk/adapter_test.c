/* SPDX-License-Identifier: BSD-3-Clause */
/* adapter_test EAL_OPTION...: hugeslab-dpdk in one process. */
#include "fixture.h"

TEST(create_needs_eal)
{
    struct hsl_error error;

    assert_null(hsl_dpdk_create(NULL, &error));
    assert_contains(error.message, "rte_eal_init");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest before_eal[] = {cmocka_unit_test(create_needs_eal)};
    int failures = cmocka_run_group_tests(before_eal, NULL, NULL);

    if (rte_eal_init(argc, argv) < 0)
        return EXIT_FAILURE;
    failures += test_heaps();
    failures += test_counterparts();
    failures += test_dma();
    failures += test_telemetry();
    failures += test_mempools(); /* last, since it fills the table of drivers */
    rte_eal_cleanup();
    return failures != 0;
}
