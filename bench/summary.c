/* SPDX-License-Identifier: BSD-3-Clause */
#include "summary.h"

#include <fnmatch.h>
#include <math.h>

#define MEAN "mean"
#define GENERAL (KIND_MALLOC | KIND_RTE_MALLOC)
#define ANY_PEER (GENERAL | KIND_POOL)
#define ANY_POOL (KIND_POOL | KIND_UNCACHED_POOL)
#define SAME_ROW_OF_BASELINE UINT_MAX
#define OUR_OWN_ROWS (UINT_MAX - 1)

/* Names are fnmatch() patterns with FNM_EXTMATCH. */
struct target {
    const char *workloads;
    const char *allocators;
    unsigned kinds; /* of the peers; 0 for the allocator's own kind */
    const char *peers;
    enum metric metric;
    double required;
    double goal;
};

/* clang-format off */
#define SMALL_OBJECTS "!(mid|large*|shift*)"
#define OUR_POOLS "@(hugeslab-pool|mempool-hugeslab)?(-0)"
#define EITHER_ALIGNMENT "hugeslab?(-aligned)"
#define ONE_SIZE "@(burst|fixed-400|@(lifo|fifo|random|interleaved)-*)"

/* Each is taken against the fastest of its peers. */
static const struct target targets[] = {
    {MEAN,                "hugeslab-aligned", KIND_POOL,   "*",             METRIC_COST, 1.15, 2},
    {MEAN,                    "hugeslab-rte", KIND_POOL,   "*",             METRIC_COST, 0.85, 1.5},
    {MEAN,                        "hugeslab", KIND_POOL,   "*",             METRIC_COST, 1.5,  2},
    {"burst",               EITHER_ALIGNMENT, KIND_POOL,   "*",             METRIC_COST, 0.7,  1},
    {"surge",               EITHER_ALIGNMENT, KIND_POOL,   "*",             METRIC_P999, 1.4,  2},
    {"large-*",                   "hugeslab", KIND_MALLOC, "*",             METRIC_COST, 1.2,  2},
    {ONE_SIZE,           "hugeslab-no-lcore", 0,           "*",             METRIC_COST, 1,    2},
    {"full-*",              EITHER_ALIGNMENT, KIND_RTE_MALLOC, "*",         METRIC_COST, 10,   20},
    {"*",                  "hugeslab-budget", OUR_OWN_ROWS, "hugeslab",     METRIC_COST, 1 / 1.3, 1},
    {"*",          "hugeslab-budget-aligned", OUR_OWN_ROWS, "hugeslab-aligned", METRIC_COST, 1 / 1.3, 1},
    {MEAN,                        "hugeslab", KIND_MALLOC, "*",             METRIC_COST, 2.25, 3},
    {MEAN,                 "hugeslab-malloc", 0,           "@(mi|tc)malloc", METRIC_COST, 1.5, 2},
    {MEAN,                    "hugeslab-rte", 0,           "*",             METRIC_COST, 20,   40},
    {"@(mixed-400|flows-1m|mid)", "hugeslab", ANY_PEER,    "*",             METRIC_COST, 1.5,  2},
    {"@(mixed-8k|surge)",         "hugeslab", ANY_PEER,    "*",             METRIC_COST, 1.3,  2},
    {"exchange",                  "hugeslab", ANY_PEER,    "*",             METRIC_COST, 1.15, 2},
    {"pipeline",                  "hugeslab", ANY_PEER,    "*",             METRIC_COST, 0.9,  1.3},
    {"pipeline",                  "hugeslab", KIND_MALLOC, "*",             METRIC_COST, 1.25, 2},
    {"burst",                     "hugeslab", KIND_MALLOC, "*",             METRIC_COST, 3.5,  6},
    {"surge",                     "hugeslab", KIND_MALLOC, "*",             METRIC_P999, 15,   30},
    {"shift",                     "hugeslab", KIND_POOL,   "*",             METRIC_COST, 2,    4},
    {"hugeslab-flows",            "hugeslab", ANY_PEER,    "*",             METRIC_COST, 1,    1.3},
    {"@(echo-*|file-read)",         "hugeslab", KIND_MALLOC, "*",             METRIC_COST, 1,    1.3},
    {SMALL_OBJECTS,        "hugeslab-malloc", 0,           "@(mi|tc)malloc", METRIC_COST, 1,   1.5},
    {"@(burst|fixed-400)",        OUR_POOLS,  0,           "*",             METRIC_COST, 1,    1.3},
    {"pipeline-bulk",             OUR_POOLS,  0,           "*ring*",        METRIC_COST, 2,    3},
    {"pipeline-bulk",             OUR_POOLS,  0,           "*stack*",       METRIC_COST, 1,    1.3},
};
/* clang-format on */

/* No peer is like hugeslab on other pages than its own, or has budgets. */
static const struct target like_for_like = {
    "*", "!(hugeslab-@(1g|thp|4k|budget*))", 0, "*", METRIC_COST, 0.9, 1.5};

static bool matches(const char *pattern, const char *name)
{
    return fnmatch(pattern, name, FNM_EXTMATCH) == 0;
}

static bool is_rival(const struct target *target, const struct allocator *ours,
                     const struct allocator *peer)
{
    unsigned own = ours->kind == KIND_HEAP           ? KIND_MALLOC
                   : ours->kind == KIND_ALIGNED_HEAP ? KIND_POOL | KIND_RTE_MALLOC
                                                     : ours->kind;

    /* A row's twin in the baseline follows it among the allocators. */
    if (target->kinds == SAME_ROW_OF_BASELINE)
        return peer->baseline && peer == ours + 1;
    if (!ours->ours || ours->baseline || !matches(target->allocators, ours->name) ||
        !matches(target->peers, peer->name))
        return false;
    return target->kinds == OUR_OWN_ROWS ||
           (!peer->ours && (peer->kind & (target->kinds != 0 ? target->kinds : own)));
}

static void append(json_t *list, const char *workload, const struct allocator *ours,
                   const struct allocator *peer, struct figure ratio, const struct target *target)
{
    json_t *entry =
        json_pack("{ss ss so ss so}", "workload", workload, "allocator", ours->name, "peer",
                  text_json(peer->name), "metric", target->metric == METRIC_P999 ? "p99.9" : "cost",
                  "ratio", figure_json(ratio));

    /* hugeslab-flows chooses its own alignment. */
    if ((peer->kind & KINDS_ALIGNED) && !(ours->kind & KINDS_ALIGNED) &&
        strcmp(workload, "hugeslab-flows") != 0)
        json_object_set_new(entry, "less_aligned", json_true());
    if (target->required > 0)
        json_object_update_new(
            entry, json_pack("{sf sf}", "required", target->required, "goal", target->goal));
    json_array_append_new(list, entry);
}

static void append_fastest(json_t *list, const struct result *result, const struct target *target)
{
    const struct row *end = result->rows + result->row_count;

    for (const struct row *ours = result->rows; ours < end; ours++) {
        const struct row *fastest = NULL;
        struct figure least = {INFINITY, 0, 0};

        for (const struct row *peer = result->rows; peer < end && ours->count > 0; peer++) {
            if (peer->count == 0 || !is_rival(target, ours->allocator, peer->allocator))
                continue;
            struct figure ratio = figure_ratio(result, peer, ours, target->metric);

            if (ratio.median < least.median) {
                least = ratio;
                fastest = peer;
            }
        }
        if (fastest != NULL)
            append(list, result->workload->name, ours->allocator, fastest->allocator, least,
                   target);
    }
}

static const struct row *row_of(const struct result *result, const struct allocator *allocator)
{
    for (size_t i = 0; i < result->row_count; i++) {
        if (result->rows[i].allocator == allocator && result->rows[i].count > 0)
            return &result->rows[i];
    }
    return NULL;
}

/* False unless both allocators ran all of the mean's workloads: a partial mean could flatter. */
static bool mean_of(const struct options *options, const struct result *results,
                    const struct allocator *ours, const struct allocator *peer, struct figure *mean)
{
    size_t count = 0;

    *mean = (struct figure){1, 1, 1};
    for (const struct result *result = results; result < results + options->workload_count;
         result++) {
        const struct row *our_row = row_of(result, ours);
        const struct row *peer_row = row_of(result, peer);

        if (!(result->workload->suites & SUITE_MEAN) || our_row == NULL || peer_row == NULL)
            continue;
        struct figure ratio = figure_ratio(result, peer_row, our_row, METRIC_COST);

        mean->median *= pow(ratio.median, 1.0 / MEAN_WORKLOADS);
        mean->low *= pow(ratio.low, 1.0 / MEAN_WORKLOADS);
        mean->high *= pow(ratio.high, 1.0 / MEAN_WORKLOADS);
        count++;
    }
    return count == MEAN_WORKLOADS;
}

/* A mean that has a required value is taken against the fastest peer, and others against each. */
static void append_means(json_t *list, const struct options *options, const struct result *results,
                         const struct target *target)
{
    const struct allocator *end = options->allocators + options->allocator_count;
    struct figure mean;

    for (const struct allocator *ours = options->allocators; ours < end; ours++) {
        const struct allocator *fastest = NULL;
        struct figure least = {INFINITY, 0, 0};

        for (const struct allocator *peer = options->allocators; peer < end; peer++) {
            if (!is_rival(target, ours, peer) || !mean_of(options, results, ours, peer, &mean))
                continue;
            if (target->required == 0) {
                append(list, MEAN, ours, peer, mean, target);
            } else if (mean.median < least.median) {
                least = mean;
                fastest = peer;
            }
        }
        if (fastest != NULL)
            append(list, MEAN, ours, fastest, least, target);
    }
}

static json_t *compare(json_t *list, const struct options *options, const struct result *results,
                       const struct target *target)
{
    if (strcmp(target->workloads, MEAN) == 0)
        append_means(list, options, results, target);
    for (size_t i = 0; i < options->workload_count; i++) {
        if (matches(target->workloads, results[i].workload->name) &&
            results[i].workload->suites != SUITE_CAPACITY)
            append_fastest(list, &results[i], target);
    }
    return list;
}

void summary_add(json_t *report, const struct options *options, const struct result *results)
{
    static const struct target every_mean = {MEAN, "*", GENERAL | ANY_POOL, "*", METRIC_COST, 0, 0};
    static const struct target no_slower = {"*",      "*", SAME_ROW_OF_BASELINE, "*", METRIC_COST,
                                            1 / 1.05, 1};
    json_t *list = json_array();

    json_object_set_new(report, "baseline", compare(json_array(), options, results, &no_slower));
    json_object_set_new(report, "means", compare(json_array(), options, results, &every_mean));
    json_object_set_new(report, "fastest", compare(json_array(), options, results, &like_for_like));
    for (size_t i = 0; i < COUNT_OF(targets); i++)
        compare(list, options, results, &targets[i]);
    json_object_set_new(report, "targets", list);
}
