/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Sends what no telemetry reply can hold. A command makes a document for its connection, and the
 * client reads it in pieces. DPDK gives each connection a thread, whose end frees the document.
 */
#include "dpdk/documents.h"

#include <errno.h>
#include <stdlib.h>

#include <hugeslab/debug.h>
#include <hugeslab/profile.h>

#include "debug/dump_writer.h"

struct document {
    char *text;
    size_t size, sent;
};

static pthread_key_t key;
static int key_error;

static void discard(void *pointer)
{
    struct document *document = pointer;

    if (document != NULL)
        free(document->text);
    free(document);
}

static void make_key(void)
{
    key_error = pthread_key_create(&key, discard);
}

/* The connection's, which starts empty. NULL if the process is out of memory. */
static struct document *own_document(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, make_key);
    if (key_error != 0)
        return NULL;

    struct document *document = pthread_getspecific(key);

    if (document == NULL && (document = calloc(1, sizeof(*document))) != NULL &&
        pthread_setspecific(key, document) != 0) {
        free(document);
        return NULL;
    }
    return document;
}

ssize_t hsl_dpdk_document_make(const struct hsl_dpdk *dpdk, document_writer *write)
{
    struct document *document = own_document();

    if (document == NULL)
        return -ENOMEM;
    free(document->text);
    *document = (struct document){0};

    FILE *stream = open_memstream(&document->text, &document->size);

    if (stream == NULL)
        return -ENOMEM;

    int result = write(dpdk, stream);

    if (fclose(stream) != 0 && result == 0)
        result = -ENOMEM;
    if (result != 0)
        document->size = 0;
    return result != 0 ? result : (ssize_t)document->size;
}

size_t hsl_dpdk_percent_encode(char *to, size_t room, const char *from, size_t size,
                               const char *reserved)
{
    size_t taken = 0;

    for (const char *end = to + room; taken < size && end - to > 3; taken++) {
        unsigned char byte = from[taken];

        if (byte < ' ' || byte > '~' || strchr(reserved, byte) != NULL)
            to += snprintf(to, end - to, "%%%02X", byte);
        else
            *to++ = byte;
    }
    *to = '\0';
    return taken;
}

int hsl_dpdk_document_read(char *piece, size_t room)
{
    struct document *document = own_document();

    if (document == NULL || document->text == NULL)
        return -ENOENT;
    /* With nothing left for JSON to escape, a reply's length is known. */
    document->sent += hsl_dpdk_percent_encode(piece, room, document->text + document->sent,
                                              document->size - document->sent, "%\"\\");
    return 0;
}

static void write_mempool(const struct rte_mempool *pool, void *context)
{
    struct writer *writer = context;

    hsl_dump_record(writer);
    hsl_dump_string(writer, "name", pool->name);
    hsl_dump_number(writer, "count", pool->size);
    hsl_dump_number(writer, "object_size", pool->elt_size);
    hsl_dump_number(writer, "in_use", rte_mempool_in_use_count(pool));
}

int hsl_dpdk_write_dump(const struct hsl_dpdk *dpdk, FILE *stream)
{
    struct writer writer = {.stream = stream, .json = true};

    fputc('{', stream);
    hsl_dump_section(&writer, "mempools", "mempool");
    hsl_dpdk_mempools_walk(dpdk, write_mempool, &writer);
    hsl_dump_finish(&writer);
    fputs(",\n\"heap\":", stream);

    int result = hsl_heap_dump(dpdk->heap, stream, HSL_DUMP_JSON);

    fputs("}\n", stream);
    return result != 0 ? result : hsl_dump_flush(stream);
}

int hsl_dpdk_write_profile(const struct hsl_dpdk *dpdk, FILE *stream)
{
    return hsl_profile_write(dpdk->heap, stream);
}
