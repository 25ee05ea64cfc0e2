/* SPDX-License-Identifier: BSD-3-Clause */
#include "csv.h"

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <rte_cycles.h>

#include "source.h"

#define HEADER "proto,src,src_port,dst,dst_port,packets,bytes\n"
#define MAX_ROW 192
#define FLUSHES_PER_SECOND 10

static const char *name;
static int file = -1;
static int write_error;
static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER;

/* Not stdio, which loses its buffer when Ctrl-C interrupts a write to a pipe. */
static void write_all(const char *text, size_t size)
{
    pthread_mutex_lock(&writing);
    while (size > 0 && write_error == 0) {
        ssize_t written = write(file, text, size);

        if (written >= 0) {
            text += written;
            size -= written;
        } else if (errno != EINTR) {
            write_error = errno;
            stopping = true;
        }
    }
    pthread_mutex_unlock(&writing);
}

static bool is_open_as(const struct stat *status, int descriptor)
{
    struct stat other;

    return fstat(descriptor, &other) == 0 && other.st_dev == status->st_dev &&
           other.st_ino == status->st_ino;
}

bool csv_open(const char *path, int input)
{
    bool is_stdout = strcmp(path, "-") == 0;
    struct stat status;

    name = is_stdout ? "standard output" : path;
    file = is_stdout ? STDOUT_FILENO : open(path, O_WRONLY | O_CREAT, 0666);
    if (file < 0 || fstat(file, &status) != 0)
        err(EXIT_FAILURE, "cannot write %s", name);
    if (!S_ISSOCK(status.st_mode) && is_open_as(&status, input))
        errx(EXIT_FAILURE, "%s is the capture itself; give --csv another file", name);
    /* /dev/stdout: keep the shell's position in the file, and what >> means to keep. */
    if (is_open_as(&status, STDOUT_FILENO) && !is_stdout && file != STDOUT_FILENO) {
        close(file);
        file = STDOUT_FILENO;
    }
    if (file != STDOUT_FILENO && S_ISREG(status.st_mode) && ftruncate(file, 0) != 0)
        err(EXIT_FAILURE, "cannot write %s", name);
    write_all(HEADER, strlen(HEADER));
    return file == STDOUT_FILENO;
}

/* "address,port," */
static char *put_endpoint(char *text, const struct flow_key *key, const uint8_t *address,
                          uint16_t port)
{
    inet_ntop(key->ip_version == 4 ? AF_INET : AF_INET6, address, text, INET6_ADDRSTRLEN);
    text += strlen(text);
    return text + (key->ports_missing ? sprintf(text, ",,") : sprintf(text, ",%u,", ntohs(port)));
}

void csv_add(struct csv_buffer *buffer, const struct flow *flow)
{
    if (file < 0)
        return;
    if (buffer->size == 0)
        buffer->due = rte_rdtsc() + rte_get_tsc_hz() / FLUSHES_PER_SECOND;

    const struct flow_key *key = &flow->key;
    char *text =
        stpcpy(buffer->text + buffer->size, key->protocol == IPPROTO_TCP ? "tcp," : "udp,");

    text = put_endpoint(text, key, key->source, key->ports[0]);
    text = put_endpoint(text, key, key->destination, key->ports[1]);
    text += sprintf(text, "%" PRIu64 ",%" PRIu64 "\n", (uint64_t)flow->packets, flow->bytes);
    buffer->size = text - buffer->text;
    if (buffer->size > sizeof(buffer->text) - MAX_ROW)
        csv_flush(buffer);
}

void csv_flush(struct csv_buffer *buffer)
{
    if (buffer->size > 0)
        write_all(buffer->text, buffer->size);
    buffer->size = 0;
}

void csv_flush_if_due(struct csv_buffer *buffer)
{
    if (buffer->size > 0 && rte_rdtsc() >= buffer->due)
        csv_flush(buffer);
}

bool csv_close(void)
{
    if (file >= 0 && file != STDOUT_FILENO && close(file) != 0 && write_error == 0)
        write_error = errno;
    if (write_error != 0)
        warnx("cannot write %s: %s", name, strerror(write_error));
    return write_error == 0;
}
