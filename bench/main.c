/* SPDX-License-Identifier: BSD-3-Clause */
/* hugeslab-bench: times hugeslab beside other allocators. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "summary.h"
#include "table.h"
#include "worker.h"

static json_t *cpu_model(void)
{
    char line[256];
    char model[128] = "unknown CPU";
    FILE *file = fopen("/proc/cpuinfo", "re");

    if (file != NULL) {
        while (fgets(line, sizeof(line), file) &&
               sscanf(line, "model name : %127[^\n]", model) != 1)
            continue;
        fclose(file);
    }
    return text_json(model);
}

static json_t *machine_json(const struct options *options)
{
    struct utsname system;

    uname(&system);
    return json_pack("{so si ss ss}", "cpu", cpu_model(), "cpus", options->cpu_count, "kernel",
                     system.release, "compiler", BENCH_COMPILER);
}

static bool any_row_ran(const struct result *result)
{
    for (size_t i = 0; i < result->row_count; i++) {
        if (result->rows[i].count > 0)
            return true;
    }
    return false;
}

int main(int argc, char **argv)
{
    static struct options options;
    static struct result results[MAX_WORKLOADS];
    FILE *json_file = NULL;
    bool ran = false;

    if (argc == 2 && strcmp(argv[1], worker_argument()) == 0)
        worker_main();
    options_parse(&options, argc, argv);
    /* To learn of a bad path now, while an interrupted run leaves the file's contents alone. */
    if (options.json != NULL && (json_file = fopen(options.json, "ae")) == NULL)
        err(EXIT_FAILURE, "%s", options.json);
    json_t *workloads = json_array();
    json_t *histories = json_array();
    json_t *report = json_pack("{so sI sI so so}", "machine", machine_json(&options), "seed",
                               (json_int_t)options.seed, "sample_ns", (json_int_t)options.run_ns,
                               "workloads", workloads, "capacity", histories);

    table_print_machine(json_object_get(report, "machine"));
    for (size_t i = 0; i < options.workload_count; i++) {
        fflush(stdout);
        schedule_run(&options, &options.workloads[i], &results[i]);
        json_t *result = result_json(&results[i]);

        if (options.workloads[i].suites == SUITE_CAPACITY) {
            table_print_history(result, json_array_size(histories) == 0);
            json_array_append_new(histories, result);
        } else {
            table_print_workload(result);
            json_array_append_new(workloads, result);
        }
        ran |= any_row_ran(&results[i]);
    }
    summary_add(report, &options, results);
    table_print_summary(report);
    if (fflush(stdout) != 0)
        err(EXIT_FAILURE, "standard output");
    if (json_file != NULL &&
        (freopen(options.json, "we", json_file) == NULL ||
         json_dumpf(report, json_file, JSON_INDENT(1) | JSON_REAL_PRECISION(5)) != 0 ||
         fclose(json_file) != 0))
        err(EXIT_FAILURE, "%s", options.json);
    json_decref(report);
    if (!ran)
        errx(EXIT_FAILURE, "no allocator gave a result");
    return EXIT_SUCCESS;
}
