/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * gperftools' text format for heap profiles. Its type "heapprofile" tells pprof that the figures
 * are estimates already: each sample has a weight of its own, which no one rate in the header could
 * give.
 */
#include <inttypes.h>

#include "debug/dump_writer.h"
#include "debug/profile.h"

static void print_counts(struct estimate live, struct estimate allocated, FILE *stream)
{
    /* Go's pprof refuses bytes without objects, which a site that is changing can show. */
    fprintf(stream, "%zu: %" PRIu64 " [%zu: %" PRIu64 "] @",
            max_size(estimate_objects(live), live.bytes != 0), live.bytes,
            max_size(estimate_objects(allocated), allocated.bytes != 0), allocated.bytes);
}

/* pprof has no place for these, and skips a comment. */
static void print_name(const char *label, const char *name, FILE *stream)
{
    if (name[0] == '\0')
        return;
    fprintf(stream, "# %s ", label);
    hsl_dump_quote(stream, name, SITE_NAME_SIZE);
    fputc('\n', stream);
}

/* The unwinder's own search, which <unwind.h> leaves out. */
struct dwarf_eh_bases {
    void *text, *data, *function;
};
const void *_Unwind_Find_FDE(void *address, struct dwarf_eh_bases *bases);

/* A frame description entry of .eh_frame, in the encoding that linkers use on 64-bit Linux. */
struct __attribute__((packed)) frame_description {
    uint32_t length, back_to_common;
    int32_t start; /* from this field */
    uint32_t range;
    uint8_t augmentation_length, rest[];
};

/*
 * The end of the instruction that begins the frame of the function around `address`, which is where
 * its unwind rules first advance; or 0. Its very first instruction may be inlined code.
 */
static uintptr_t prologue_of(uintptr_t address)
{
    struct dwarf_eh_bases bases;
    const struct frame_description *entry = _Unwind_Find_FDE((void *)address, &bases);

    if (entry == NULL || (const char *)&entry->start + entry->start != bases.function)
        return 0;
    /* In the common entry, the unit of code follows a length, an id, a version and a string. */
    const char *string = (const char *)&entry->back_to_common - entry->back_to_common + 9;
    const uint8_t *rule = entry->rest + entry->augmentation_length;
    /* DW_CFA_advance_loc, and its forms with an operand of one byte and of two. */
    size_t units = rule >= (const uint8_t *)&entry->back_to_common + entry->length ? 0
                   : rule[0] >> 6 == 1                                             ? rule[0] & 0x3f
                   : rule[0] == 2                                                  ? rule[1]
                   : rule[0] == 3 ? rule[1] | rule[2] << 8
                                  : 0;

    return (uintptr_t)bases.function + max_size(units * (uint8_t)string[strlen(string) + 1], 1);
}

/*
 * pprof charges the innermost inline function, so hsl_alloc() would seem to hold everything. An
 * address in the prologue of the function that it was inlined into therefore goes first.
 * google-pprof steps back from every address but the first into the instruction before it.
 */
static void print_stack(const struct site_key *key, bool is_own_process, FILE *stream)
{
    uintptr_t prologue = is_own_process ? prologue_of(key->frames[0] - 1) : 0;

    if (prologue != 0)
        fprintf(stream, " 0x%" PRIxPTR, prologue - 1);
    for (unsigned i = 0; i < min_size(key->depth, SITE_FRAMES); i++)
        fprintf(stream, " 0x%" PRIxPTR, key->frames[i] - (i == 0 && prologue == 0));
    fputc('\n', stream);
}

void hsl_profile_print(const struct profile *profile, int pid, bool is_own_process, FILE *stream)
{
    struct estimate live = {0}, allocated = {0};
    struct site_reading site;

    for (size_t cursor = 0; hsl_profile_next_site(profile, &cursor, &site);) {
        if (site.key->pid != pid)
            continue;
        live = (struct estimate){live.bytes + site.live.bytes, live.parts + site.live.parts};
        allocated.bytes += site.allocated.bytes;
        allocated.parts += site.allocated.parts;
    }
    /* Go's pprof omits the allocated columns if they equal the others, and then cannot subtract the
     * profile from one that has them. */
    allocated.bytes += allocated.bytes == live.bytes;
    fputs("heap profile: ", stream);
    print_counts(live, allocated, stream);
    fprintf(stream, " heapprofile\n# dropped_samples %" PRId64 "\n# shortened_stacks %" PRId64 "\n",
            PEEK(profile->dropped_samples), PEEK(profile->shortened_stacks));
    for (size_t cursor = 0; hsl_profile_next_site(profile, &cursor, &site);) {
        if (site.key->pid != pid)
            continue;
        print_name("type", site.key->type, stream);
        print_name("budget", site.key->budget, stream);
        print_counts(site.live, site.allocated, stream);
        print_stack(site.key, is_own_process, stream);
    }
    fputs("\nMAPPED_LIBRARIES:\n", stream);
}
