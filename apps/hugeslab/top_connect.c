/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds a DPDK program's telemetry socket, and asks it one thing at a time. */
#include <err.h>
#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "top.h"

#define ROOT_RUNTIME "/var/run"
#define PATIENCE_SECONDS 10
#define MAX_REPLY (64 * KIB) /* DPDK's is 16 KiB */
#define BECOME_USER "; run this as the program's user, or as root"

/* NULL with errno set if nothing comes. */
static json_t *receive(int socket)
{
    static char text[MAX_REPLY];
    ssize_t size = TEMP_FAILURE_RETRY(read(socket, text, sizeof(text)));
    json_t *reply = size > 0 ? json_loadb(text, size, 0, NULL) : NULL;

    if (reply == NULL && size >= 0)
        errno = size == 0 ? ECONNRESET : EPROTO;
    return reply;
}

/* Returns 0 or an errno value. */
static int open_socket(const char *path, struct target *program)
{
    const struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct ucred peer = {0};
    json_t *greeting = NULL;

    if (snprintf(address.sun_path, sizeof(address.sun_path), "%s", path) >=
        (int)sizeof(address.sun_path))
        return ENAMETOOLONG;
    int link = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

    if (link < 0)
        return errno;
    setsockopt(link, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
    setsockopt(link, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
    if (connect(link, (struct sockaddr *)&address, sizeof(address)) != 0 ||
        (greeting = receive(link)) == NULL) {
        int code = errno;

        close(link);
        return code;
    }
    json_decref(greeting);
    getsockopt(link, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
    *program = (struct target){link, peer.pid, strdup(path)};
    return 0;
}

static _Noreturn void give_up(const char *path, int code)
{
    if (code == EACCES || code == EPERM)
        errx(EXIT_FAILURE, "no permission to use %s" BECOME_USER, path);
    if (code == ENOENT || code == ECONNREFUSED)
        errx(EXIT_FAILURE, "no DPDK program listens on %s", path);
    if (code == EAGAIN)
        errx(EXIT_FAILURE, "%s gave no answer in %d s; is the program stopped?", path,
             PATIENCE_SECONDS);
    if (code == ECONNRESET || code == EPIPE)
        errx(EXIT_FAILURE, "%s hung up: the program has ended, or has too many clients", path);
    errx(EXIT_FAILURE, "cannot use %s: %s", path, strerror(code));
}

/* As EAL chooses it. */
static const char *runtime_directory(void)
{
    const char *chosen = getenv("RUNTIME_DIRECTORY");

    if (chosen == NULL)
        chosen = getuid() == 0 ? ROOT_RUNTIME : getenv("XDG_RUNTIME_DIR");
    return chosen != NULL ? chosen : "/tmp";
}

/* The first folder that the search could not read; glob() passes no context. */
static char *closed_folder;

static int note_closed_folder(const char *path, int code)
{
    if (code == EACCES && closed_folder == NULL)
        closed_folder = strdup(path);
    return 0;
}

static _Noreturn void explain_absence(const char *folder)
{
    if (closed_folder != NULL)
        errx(EXIT_FAILURE, "no permission to look in %s" BECOME_USER, closed_folder);
    if (getenv("RUNTIME_DIRECTORY") == NULL && access(ROOT_RUNTIME "/dpdk", X_OK) != 0 &&
        errno == EACCES)
        errx(EXIT_FAILURE, "no DPDK program of this user runs, and there is no permission to look "
                           "for root's in " ROOT_RUNTIME "/dpdk" BECOME_USER);
    errx(EXIT_FAILURE,
         "no running DPDK program has a telemetry socket in %s; --no-telemetry turns it off, and a "
         "service's RUNTIME_DIRECTORY moves it",
         folder);
}

/* A program that was killed leaves its socket behind, and does not count. */
static struct target choose(const glob_t *found, const char *folder)
{
    struct target chosen = {.socket = -1};
    const char *obstacle = NULL;
    size_t running = 0;
    int reason = 0;

    for (size_t i = 0; i < found->gl_pathc; i++) {
        struct target next = {0};
        int code = open_socket(found->gl_pathv[i], &next);

        if (code != 0 && code != ECONNREFUSED && code != ENOENT) {
            obstacle = found->gl_pathv[i];
            reason = code;
        }
        if (code != 0)
            continue;
        if (++running == 1) {
            chosen = next;
            continue;
        }
        if (running == 2)
            warnx("several DPDK programs run; name the file prefix or the socket of one:\n"
                  "  %s (process %d)",
                  chosen.path, chosen.pid);
        fprintf(stderr, "  %s (process %d)\n", next.path, next.pid);
        close(next.socket);
        free(next.path);
    }
    if (running > 1)
        exit(EXIT_FAILURE);
    if (obstacle != NULL)
        give_up(obstacle, reason);
    if (running == 0)
        explain_absence(folder);
    return chosen;
}

struct target top_connect(const char *which)
{
    struct target program;
    char *folder, *pattern;
    glob_t found = {0};

    if (which != NULL && strchr(which, '/') != NULL) {
        int code = open_socket(which, &program);

        if (code != 0)
            give_up(which, code);
        return program;
    }
    /* Programs that run in memory may share a prefix: their sockets end in ":1", ":2" and so on. */
    if (asprintf(&folder, "%s/dpdk/%s", runtime_directory(), which != NULL ? which : "") < 0 ||
        asprintf(&pattern, "%s%s/dpdk_telemetry.v2*", folder, which != NULL ? "" : "*") < 0)
        err(EXIT_FAILURE, "cannot search");
    glob(pattern, GLOB_NOESCAPE, note_closed_folder, &found);
    program = choose(&found, folder);
    globfree(&found);
    free(pattern);
    free(folder);
    return program;
}

json_t *top_ask(const struct target *program, const char *command, const char *parameters)
{
    char request[1024];
    int length = snprintf(request, sizeof(request), parameters != NULL ? "%s,%s" : "%s", command,
                          parameters);
    json_t *reply = NULL;

    if (TEMP_FAILURE_RETRY(send(program->socket, request, min_size(length, sizeof(request) - 1),
                                MSG_NOSIGNAL)) < 0 ||
        (reply = receive(program->socket)) == NULL)
        give_up(program->path, errno);

    json_t *answer = json_incref(json_object_get(reply, command));

    json_decref(reply);
    if (answer == NULL)
        give_up(program->path, EPROTO);
    return answer;
}
