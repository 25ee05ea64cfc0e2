/* SPDX-License-Identifier: BSD-3-Clause */
/* One screen of `hugeslab top`, as plain text for 80 columns. */
#include <stdlib.h>
#include <wchar.h>
#include <wctype.h>

#include "os/text.h"
#include "top.h"

#define NAME_COLUMNS 13
#define BAR_COLUMNS 14

struct screen {
    FILE *stream;
    const json_t *heap, *earlier; /* the same heap, `seconds` apart */
    double seconds;
    size_t rows;
};

/* Three digits, so that columns stay put. */
static struct size_text bytes_text(double bytes, bool with_sign)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
    double value = bytes < 0 ? -bytes : bytes;
    struct size_text size;
    size_t unit = 0;

    for (; value >= 999.5 && unit < COUNT_OF(units) - 1; unit++)
        value /= KIB;
    snprintf(size.text, sizeof(size.text), "%s%.*f %s",
             bytes < 0 ? "-" : (with_sign && bytes > 0 ? "+" : ""),
             unit == 0 || value >= 99.95 ? 0 : (value >= 9.995 ? 1 : 2), value, units[unit]);
    return size;
}

#define BYTES(bytes) (bytes_text((double)(bytes), false).text)
#define GROWTH(bytes) (bytes_text((double)(bytes), true).text)

/* Fills `columns` unless that is 0. What the terminal would not show as itself becomes '?'. */
static void print_name(FILE *stream, const char *name, int columns)
{
    mbstate_t state = {0};
    int used = 0;

    for (size_t left = strlen(name), length; left > 0; name += length, left -= length) {
        wchar_t character = 0;

        length = mbrtowc(&character, name, left, &state);
        if (length > left) {
            state = (mbstate_t){0};
            length = 1;
        }
        /* Those without width include the ones that turn the line's direction round. */
        bool shows = iswprint(character) && wcwidth(character) > 0;

        if (columns != 0 && used + (shows ? wcwidth(character) : 1) > columns)
            break;
        used += shows ? wcwidth(character) : 1;
        fprintf(stream, "%.*s", shows ? (int)length : 1, shows ? name : "?");
    }
    fprintf(stream, "%*s", columns > used ? columns - used : 0, "");
}

static const json_t *find_by(const json_t *object, const char *section, const char *key,
                             const json_t *like)
{
    const json_t *other;

    FOR_EACH_IN(other, object, section)
    {
        if (json_equal(json_object_get(other, key), json_object_get(like, key)))
            break;
    }
    return other;
}

/* Per second. What was not there before was 0. */
static double rate(const struct screen *screen, const char *section, const json_t *record,
                   const char *field)
{
    const json_t *before =
        find_by(screen->earlier, section, json_object_get(record, "id") ? "id" : "name", record);
    json_int_t change = member_number(record, field) - member_number(before, field);

    return screen->seconds > 0 ? (double)change / screen->seconds : 0;
}

struct fill {
    const char *name;
    double used, limit, growth;
    const json_t *failures; /* NULL if nobody counts them */
};

static void print_fill(FILE *stream, const char *kind, struct fill fill)
{
    double share = fill.limit > 0 ? fill.used / fill.limit : 0;

    fprintf(stream, "%-7s ", kind);
    print_name(stream, fill.name, NAME_COLUMNS);
    fputs(" [", stream);
    for (int i = 0; i < BAR_COLUMNS; i++)
        fputc(i + 0.5 < share * BAR_COLUMNS ? '#' : '.', stream);
    fprintf(stream, "] %3.0f%% %8s %8s %9s", share * 100, BYTES(fill.used),
            fill.limit > 0 ? BYTES(fill.limit) : "-", GROWTH(fill.growth));
    if (fill.failures != NULL)
        fprintf(stream, " %7lld", json_integer_value(fill.failures));
    fputc('\n', stream);
}

static void print_nodes(const struct screen *screen)
{
    const json_t *node;

    FOR_EACH_IN(node, screen->heap, "nodes")
    {
        char name[32];

        snprintf(name, sizeof(name), "%lld", member_number(node, "id"));
        print_fill(screen->stream, "node",
                   (struct fill){name, member_number(node, "in_use"),
                                 member_number(node, "reserved") - member_number(node, "metadata"),
                                 rate(screen, "nodes", node, "in_use"),
                                 json_object_get(node, "failed_allocations")});
    }
}

/* Budgets count bytes; pools and mempools count objects of an object_size. */
static const struct holders {
    const char *section, *kind, *used, *limit, *failures;
} holders[] = {
    {"budgets", "budget", "used", "limit", "refusals"},
    {"pools", "pool", "in_use", "max_count", "failed_gets"},
    {"mempools", "mempool", "in_use", "count", ""},
};

/* Those that have failed come first, and then the fullest. */
static void print_holders(const struct screen *screen, const struct holders *kind)
{
    json_t *record;

    FOR_EACH_IN(record, screen->heap, kind->section)
    {
        json_int_t limit = member_number(record, kind->limit);
        json_int_t permille = limit > 0 ? member_number(record, kind->used) * 1000 / limit : 0;

        json_object_set_new(
            record, "urgency",
            json_integer(permille + (member_number(record, kind->failures) != 0 ? 1000 : 0)));
    }

    json_t *sorted = top_sorted_by(json_object_get(screen->heap, kind->section), "urgency");

    for (size_t i = 0; i < screen->rows && (record = json_array_get(sorted, i)) != NULL; i++) {
        double unit = (double)max_size(member_number(record, "object_size"), 1);

        print_fill(screen->stream, kind->kind,
                   (struct fill){member_text(record, "name"),
                                 member_number(record, kind->used) * unit,
                                 member_number(record, kind->limit) * unit,
                                 rate(screen, kind->section, record, kind->used) * unit,
                                 json_object_get(record, kind->failures)});
    }
    if (json_array_size(sorted) > screen->rows)
        fprintf(screen->stream, "%-7s and %zu more\n", "", json_array_size(sorted) - screen->rows);
    json_decref(sorted);
}

/* Lists the classes whose member `order` is above 0, and nothing if there is none. */
static void print_classes(const struct screen *screen, const char *title, const char *order)
{
    json_t *sorted = top_sorted_by(json_object_get(screen->heap, "classes"), order), *class;

    for (size_t i = 0; i < screen->rows && (class = json_array_get(sorted, i)) != NULL &&
                       member_number(class, order) > 0;
         i++) {
        char name[64] = "large objects";

        if (i == 0)
            fprintf(screen->stream, "\n%-32s %10s %8s %8s %9s %7s\n", title, "OBJECTS", "IN USE",
                    "CACHED", "GROWTH/S", "FAILED");
        if (member_number(class, "object_size") != 0)
            snprintf(name, sizeof(name), "up to %lld bytes%s", member_number(class, "object_size"),
                     member_number(class, "tagged") ? "" : ", untagged");
        fprintf(screen->stream, "%-32s %10lld %8s %8s %9s %7lld\n", name,
                member_number(class, "object_size") != 0
                    ? member_number(class, "objects")
                    : (json_int_t)json_array_size(json_object_get(screen->heap, "large_objects")),
                BYTES(member_number(class, "in_use")), BYTES(member_number(class, "cached")),
                GROWTH(member_number(class, "growth")), member_number(class, "failed_allocations"));
    }
    json_decref(sorted);
}

static void print_site(const struct screen *screen, const json_t *site)
{
    static const char *const labels[] = {"type", "budget"};
    FILE *stream = screen->stream;

    fprintf(stream, "%8s %9s %9lld  ", BYTES(member_number(site, "in_use")),
            GROWTH(rate(screen, "sites", site, "in_use")), member_number(site, "objects"));
    if (json_object_get(site, "function") != NULL) {
        print_name(stream, member_text(site, "function"), 0);
        fputc(' ', stream);
        print_name(stream, member_text(site, "line"), 0);
    } else if (json_object_get(site, "file") != NULL) {
        print_name(stream, basename(member_text(site, "file")), 0);
        fputc('+', stream);
        print_name(stream, member_text(site, "offset"), 0);
    } else {
        print_name(stream, member_text(site, "address"), 0);
        fprintf(stream, " in process %lld", member_number(site, "pid"));
    }
    for (size_t i = 0; i < COUNT_OF(labels); i++) {
        if (member_text(site, labels[i])[0] == '\0')
            continue;
        fprintf(stream, ", %s ", labels[i]);
        print_name(stream, member_text(site, labels[i]), 0);
    }
    fputc('\n', stream);
}

static void print_sites(const struct screen *screen)
{
    const json_t *profiler = profiler_of(screen->heap), *site;
    const json_t *sites = json_object_get(screen->heap, "sites");

    for (size_t i = 0; i < screen->rows && (site = json_array_get(sites, i)) != NULL; i++) {
        if (i == 0)
            fprintf(screen->stream, "\n%8s %9s %9s  %s\n", "IN USE", "GROWTH/S", "OBJECTS",
                    "CALL SITE (estimates)");
        print_site(screen, site);
    }
    if (member_number(profiler, "dropped_samples") + member_number(profiler, "shortened_stacks"))
        fprintf(screen->stream,
                "The profiler's tables overflowed: %lld samples dropped, %lld stacks cut short\n",
                member_number(profiler, "dropped_samples"),
                member_number(profiler, "shortened_stacks"));
}

static void print_title(const struct screen *screen, json_int_t pid)
{
    json_int_t interval = member_number(profiler_of(screen->heap), "interval");
    double allocations = 0, frees = 0;
    const json_t *node;

    FOR_EACH_IN(node, screen->heap, "nodes")
    {
        allocations += rate(screen, "nodes", node, "allocations");
        frees += rate(screen, "nodes", node, "frees");
    }
    fputs("Heap ", screen->stream);
    print_name(screen->stream, member_text(screen->heap, "name"), 0);
    fprintf(screen->stream, " of process %lld: %zu lcores, profiler %s%s\n", pid,
            json_array_size(json_object_get(screen->heap, "lcores")),
            interval != 0 ? "on, a sample in " : "off", interval != 0 ? SIZE_TEXT(interval) : "");
    fprintf(screen->stream, "%.0f allocations/s and %.0f frees/s over %.1f s\n", allocations, frees,
            screen->seconds);
    fprintf(screen->stream, "\n%-43s %8s %8s %9s %7s\n", "FILL", "IN USE", "OF", "GROWTH/S",
            "FAILED");
}

void top_print_screen(const json_t *view, const json_t *earlier, size_t rows, FILE *stream)
{
    double seconds = json_number_value(json_object_get(view, "seconds")) -
                     json_number_value(json_object_get(earlier, "seconds"));
    const json_t *heap;
    json_t *class;

    FOR_EACH_IN(heap, view, "heaps")
    {
        const struct screen screen = {stream, heap, find_by(earlier, "heaps", "name", heap),
                                      seconds, rows};

        FOR_EACH_IN(class, heap, "classes")
        {
            json_object_set_new(
                class, "growth",
                json_integer((json_int_t)rate(&screen, "classes", class, "in_use")));
        }
        if (heap_index != 0)
            fputc('\n', stream);
        print_title(&screen, member_number(view, "pid"));
        print_nodes(&screen);
        for (size_t i = 0; i < COUNT_OF(holders); i++)
            print_holders(&screen, &holders[i]);
        print_sites(&screen);
        print_classes(&screen, "BIGGEST CLASSES", "in_use");
        print_classes(&screen, "FASTEST-GROWING CLASSES", "growth");
        print_classes(&screen, "CLASSES THAT FAILED", "failed_allocations");
    }
}
