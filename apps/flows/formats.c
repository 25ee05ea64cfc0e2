/* SPDX-License-Identifier: BSD-3-Clause */
#include "formats.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rte_common.h>

#define REWRITE "editcap -F pcap - -"

static const struct link_type {
    int in_libpcap;
    int in_file;
    int in_wireshark;
    enum link link;
    const char *in_editcap;
} link_types[] = {
    {DLT_EN10MB, 1, 1, LINK_ETHERNET, "ether"},
    {DLT_LINUX_SLL, 113, 25, LINK_COOKED, "linux-sll"},
    {DLT_LINUX_SLL2, 276, 210, LINK_COOKED_V2, "linux-sll2"},
    {DLT_NULL, 0, 15, LINK_LOOPBACK, "null"},
    {DLT_LOOP, 108, 174, LINK_LOOPBACK, "loop"},
    {DLT_RAW, 101, 7, LINK_RAW, "rawip"},
    {DLT_IPV4, 228, 129, LINK_RAW, "rawip4"},
    {DLT_IPV6, 229, 130, LINK_RAW, "rawip6"},
};

static const struct {
    const char *magic;
    const char *program;
} compressors[] = {
    {"\x1f\x8b", "gzip"},
    {"\x28\xb5\x2f\xfd", "zstd"},
    {"\x04\x22\x4d\x18", "lz4"},
    {"\3757zX", "xz"},
    {"BZh", "bzip2"},
};

/* Files and libpcap number a few types differently, and no number has two meanings here. */
static const struct link_type *find_link_type(long number)
{
    for (size_t i = 0; i < RTE_DIM(link_types); i++)
        if (link_types[i].in_libpcap == number || link_types[i].in_file == number)
            return &link_types[i];
    return NULL;
}

enum link formats_link(const struct capture_file *file)
{
    int number = pcap_datalink(file->pcap);
    const struct link_type *type = find_link_type(number);
    const char *name = pcap_datalink_val_to_name(number);

    if (type == NULL)
        errx(EXIT_FAILURE,
             "%s: its link type is %s (%s), and only Ethernet, Linux cooked, BSD loopback and raw "
             "IP are read",
             file->name, name != NULL ? name : "unknown",
             pcap_datalink_val_to_description_or_dlt(number));
    return type->link;
}

/* The path is quoted and redirected, so that neither the shell nor `program` interprets it. */
static void suggest(const struct capture_file *file, const char *program, const char *rest)
{
    fprintf(stderr, "  %s%s", file->path == NULL ? "... | " : "", program);
    if (file->path != NULL) {
        fputs(" < '", stderr);
        for (const char *at = file->path; *at != '\0'; at++) {
            if (*at == '\'')
                fputs("'\\'", stderr);
            fputc(*at, stderr);
        }
        fputc('\'', stderr);
    }
    fprintf(stderr, "%s | hugeslab-flows --pcap -\n", rest);
}

static void suggest_link_type(const struct capture_file *file, const struct link_type *type)
{
    char select[64];
    char convert[64];

    if (type == NULL)
        return;
    snprintf(select, sizeof(select), "tshark -r - -Y frame.encap_type==%d -w -",
             type->in_wireshark);
    snprintf(convert, sizeof(convert), " | editcap -F pcap -T %s - -", type->in_editcap);
    suggest(file, select, convert);
}

void formats_explain_open(const struct capture_file *file, const char *pcap_error)
{
    for (size_t i = 0; i < RTE_DIM(compressors); i++) {
        if (memcmp(file->magic, compressors[i].magic, strlen(compressors[i].magic)) == 0) {
            char program[16];

            warnx("%s: it is compressed with %s; read it with:", file->name,
                  compressors[i].program);
            snprintf(program, sizeof(program), "%s -dc", compressors[i].program);
            suggest(file, program, "");
            return;
        }
    }
    warnx("%s: not a pcap or pcapng capture: %s", file->name, pcap_error);
    if (strstr(pcap_error, "unknown file format") != NULL) {
        fputs("If it is in another format that Wireshark knows, read it with:\n", stderr);
        suggest(file, REWRITE, "");
    }
}

/* libpcap has no codes for its refusals, only words. */
void formats_explain_read(const struct capture_file *file, uint64_t frames_read)
{
    static const char other_type[] = "an interface has a type ";
    const char *error = pcap_geterr(file->pcap);
    const char *cause = NULL;
    char after[64] = "";

    if (frames_read > 0)
        snprintf(after, sizeof(after), "after %" PRIu64 " frames: ", frames_read);
    if (strncmp(error, other_type, strlen(other_type)) == 0) {
        int number = pcap_datalink(file->pcap);
        int other_number = (int)strtol(error + strlen(other_type), NULL, 10);
        const struct link_type *first = find_link_type(number);
        const struct link_type *other = find_link_type(other_number);

        if (first == NULL || first != other) {
            char first_name[64];

            /* The description of an unknown type lasts until the next call. */
            snprintf(first_name, sizeof(first_name), "%s",
                     pcap_datalink_val_to_description_or_dlt(number));
            warnx("%s: %sits interfaces differ in link type (%s, %s, and any more that capinfos "
                  "lists), and libpcap reads only one%s",
                  file->name, after, first_name,
                  pcap_datalink_val_to_description_or_dlt(other != NULL ? other->in_libpcap
                                                                        : other_number),
                  first != NULL || other != NULL ? "; read one at a time with:" : "");
            suggest_link_type(file, first);
            suggest_link_type(file, other);
            return;
        }
        /* It compares the file's number for this type with its own. */
        cause = "it has several raw IP interfaces";
    } else if (strstr(error, "has a snapshot length") != NULL) {
        cause = "its interfaces differ in snapshot length";
    } else if (strstr(error, "different byte orders") != NULL) {
        cause = "its sections differ in byte order";
    } else {
        warnx("%s: %s%s", file->name, after, error);
        return;
    }
    warnx("%s: %s%s, which libpcap refuses; read it with:", file->name, after, cause);
    suggest(file, REWRITE, "");
}
