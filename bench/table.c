/* SPDX-License-Identifier: BSD-3-Clause */
#include "table.h"

#include <stdio.h>

#include "base/util.h"

static const char *text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static double number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static double median(const json_t *object, const char *key)
{
    return number(json_object_get(object, key), "median");
}

static void figure_print(const json_t *object, const char *key)
{
    const json_t *figure = json_object_get(object, key);
    int decimals = number(figure, "median") < 100 ? 2 : 0;
    char spread[64];

    snprintf(spread, sizeof(spread), "(%.*f-%.*f)", decimals, number(figure, "low"), decimals,
             number(figure, "high"));
    printf(" %10.*f %-15s", decimals, number(figure, "median"), spread);
}

void table_print_machine(const json_t *machine)
{
    printf("%s, %.0f CPUs, Linux %s, %s\n", text(machine, "cpu"), number(machine, "cpus"),
           text(machine, "kernel"), text(machine, "compiler"));
    puts("Medians, with quartiles. A ratio is a row's cost over the first row's.");
}

static void mib_print(double bytes)
{
    if (bytes > 0)
        printf(" %7.1f", bytes / MIB);
    else
        printf(" %7s", "-");
}

static void row_print(const json_t *row)
{
    const char *key;
    json_t *value;

    printf("  %-24s", text(row, "allocator"));
    if (text(row, "error") != NULL) {
        printf(" no result: %s\n", text(row, "error"));
        return;
    }
    figure_print(row, "cost");
    figure_print(row, "ratio");
    printf(" %7.0f", number(row, "faults"));
    mib_print(number(row, "resident_bytes"));
    mib_print(number(row, "used_bytes"));
    json_object_foreach(json_object_get(row, "burst_ns"), key, value)
        printf(" %8.0f", json_number_value(value));
    printf("  %s", text(row, "pages"));
    if (text(row, "pages_wanted") != NULL)
        printf(" (wanted %s)", text(row, "pages_wanted"));
    putchar('\n');
}

void table_print_workload(const json_t *workload)
{
    const json_t *rows = json_object_get(workload, "rows");
    double most_ns = number(workload, "most_ns");
    json_t *bursts = NULL;
    const char *key;
    json_t *value;
    size_t i;

    printf("\n%s: %.0f live", text(workload, "name"), number(workload, "live"));
    if (number(workload, "max_size") > number(workload, "min_size"))
        printf(", %.0f-%.0f B", number(workload, "min_size"), number(workload, "max_size"));
    else if (number(workload, "max_size") > 0)
        printf(", %.0f B", number(workload, "max_size"));
    printf(", %.0f thread%s\n", number(workload, "threads"),
           number(workload, "threads") > 1 ? "s" : "");
    if (json_array_size(rows) == 0) {
        puts("  none of the chosen allocators can run it");
        return;
    }
    printf("  %-24s %10s %15s %10s %15s %7s %7s %7s", "", text(workload, "unit"), "", "ratio", "",
           "faults", "MiB", "used");
    for (i = 0; i < json_array_size(rows) && bursts == NULL; i++)
        bursts = json_object_get(json_array_get(rows, i), "burst_ns");
    json_object_foreach(bursts, key, value) printf(" %8s", key);
    puts("  pages");
    json_array_foreach(rows, i, value)
    {
        row_print(value);
        if (most_ns > 0 && text(value, "error") == NULL)
            printf("  required: under %.0f ns; %s\n", most_ns,
                   median(value, "cost") < most_ns ? "met" : "MISSED");
    }
}

static void history_headings_print(const json_t *history)
{
    const json_t *row;
    size_t i;

    printf("\nRequested bytes at the first NULL, as a percentage of the heap; lcores: %.0f\n",
           number(history, "lcores"));
    printf("  %-18s %6s %8s %5s", "", "MiB", "required", "goal");
    json_array_foreach(json_object_get(history, "rows"), i, row)
        printf(" %16s", text(row, "allocator"));
    putchar('\n');
}

void table_print_history(const json_t *history, bool first)
{
    const json_t *rows = json_object_get(history, "rows");
    const json_t *row;
    bool missed = false;
    size_t i;

    if (first)
        history_headings_print(history);
    printf("  %-18s %6.0f %8.0f %5.0f", text(history, "name"), number(history, "heap_bytes") / MIB,
           number(history, "required"), number(history, "goal"));
    json_array_foreach(rows, i, row)
    {
        char cell[64] = "-";
        bool several_sizes = number(history, "min_size") < number(history, "max_size");

        if (number(row, "worst_size") > 0 && several_sizes)
            snprintf(cell, sizeof(cell), "(%.0f B) %.1f", number(row, "worst_size"),
                     median(row, "percent"));
        else if (text(row, "error") == NULL)
            snprintf(cell, sizeof(cell), "%.1f", median(row, "percent"));
        printf(" %*s", (int)max_size(strlen(text(row, "allocator")), 16), cell);
        missed |= json_is_true(json_object_get(row, "ours")) &&
                  median(row, "percent") < number(history, "required");
    }
    puts(missed ? "  MISSED" : "");
    json_array_foreach(rows, i, row)
    {
        if (text(row, "error") != NULL)
            row_print(row);
    }
}

/* The column for hugeslab-thread is headed "thread". */
static const char *heading(const char *allocator)
{
    static const char prefix[] = "hugeslab-";

    if (strncmp(allocator, prefix, strlen(prefix)) == 0)
        return allocator + strlen(prefix);
    return allocator;
}

static const char *mark(const json_t *entry)
{
    return json_object_get(entry, "less_aligned") != NULL ? "*" : " ";
}

/* A line for each value of `key`, and a column for each of hugeslab's interfaces. */
static void matrix_print(const char *title, const json_t *entries, const char *key)
{
    json_t *lines = json_object();
    json_t *columns = json_object();
    const char *name;
    const char *column;
    json_t *line;
    json_t *entry;
    size_t i;

    json_array_foreach(entries, i, entry)
    {
        if (json_object_get(lines, text(entry, key)) == NULL)
            json_object_set_new(lines, text(entry, key), json_object());
        json_object_set(json_object_get(lines, text(entry, key)), text(entry, "allocator"), entry);
        json_object_set_new(columns, text(entry, "allocator"),
                            json_integer(max_size(strlen(heading(text(entry, "allocator"))), 7)));
    }
    if (json_array_size(entries) > 0) {
        printf("\n%s\n  %-20s", title, "");
        json_object_foreach(columns, column, entry)
            printf(" %*s ", (int)json_integer_value(entry), heading(column));
        putchar('\n');
    }
    json_object_foreach(lines, name, line)
    {
        printf("  %-20s", name);
        json_object_foreach(columns, column, entry)
        {
            const json_t *cell = json_object_get(line, column);

            if (cell != NULL)
                printf(" %*.2f%s", (int)json_integer_value(entry), median(cell, "ratio"),
                       mark(cell));
            else
                printf(" %*s ", (int)json_integer_value(entry), "-");
        }
        putchar('\n');
    }
    json_decref(lines);
    json_decref(columns);
}

/* Lists the entries whose ratio is below `limit`. */
static void list_print(const char *title, const json_t *entries, double limit)
{
    json_t *entry;
    size_t i;

    json_array_foreach(entries, i, entry)
    {
        double ratio = median(entry, "ratio");

        if (ratio >= limit)
            continue;
        if (title != NULL)
            printf("\n%s\n  %-22s %-24s %-22s %10s %15s %8s %5s\n", title, "", "", "peer", "ratio",
                   "", "required", "goal");
        title = NULL;
        printf("  %-16s %-5s %-23s%s %-22s", text(entry, "workload"),
               strcmp(text(entry, "metric"), "cost") == 0 ? "" : text(entry, "metric"),
               text(entry, "allocator"), mark(entry), text(entry, "peer"));
        figure_print(entry, "ratio");
        printf(" %8.2f %5.2f  %s\n", number(entry, "required"), number(entry, "goal"),
               ratio >= number(entry, "goal")       ? "goal met"
               : ratio >= number(entry, "required") ? "met"
                                                    : "MISSED");
    }
}

static void tally_print(const json_t *entries)
{
    size_t required = 0, goal = 0, i;
    json_t *entry;

    json_array_foreach(entries, i, entry)
    {
        required += median(entry, "ratio") >= number(entry, "required");
        goal += median(entry, "ratio") >= number(entry, "goal");
    }
    if (json_array_size(entries) > 0)
        printf("\nOf %zu like-for-like ratios, %zu meet the required %.2f and %zu the goal of "
               "%.2f.\n",
               json_array_size(entries), required, number(json_array_get(entries, 0), "required"),
               goal, number(json_array_get(entries, 0), "goal"));
}

static bool any_marked(const json_t *entries)
{
    for (size_t i = 0; i < json_array_size(entries); i++) {
        if (*mark(json_array_get(entries, i)) != ' ')
            return true;
    }
    return false;
}

void table_print_summary(const json_t *report)
{
    const json_t *fastest = json_object_get(report, "fastest");

    matrix_print("Each peer's time over hugeslab's: geometric mean of the main eight workloads",
                 json_object_get(report, "means"), "peer");
    matrix_print("The fastest like-for-like peer's cost over hugeslab's", fastest, "workload");
    list_print("Rows lost", fastest, 1);
    list_print("Targets", json_object_get(report, "targets"), __builtin_inf());
    list_print("The baseline's cost over this build's", json_object_get(report, "baseline"),
               __builtin_inf());
    if (any_marked(json_object_get(report, "means")) ||
        any_marked(json_object_get(report, "targets")))
        puts("\n* 16-byte aligned, against a peer that aligns to 64 bytes: not like for like.");
    tally_print(fastest);
}
