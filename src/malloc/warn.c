/* SPDX-License-Identifier: BSD-3-Clause */
#include "malloc/warn.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "malloc/record.h"
#include "malloc/settings.h"

static struct stat first_stderr;
static bool remembered;

void hsl_warn_remember_stderr(void)
{
    fstat(STDERR_FILENO, &first_stderr);
    remembered = true;
}

static bool stderr_was_replaced(void)
{
    struct stat now;

    return remembered && (fstat(STDERR_FILENO, &now) != 0 || now.st_dev != first_stderr.st_dev ||
                          now.st_ino != first_stderr.st_ino);
}

/*
 * A write can end a program (a pipe without a reader, ulimit -f), stop it (a background job) or
 * cancel its thread. A call of malloc must do none of these.
 */
static void write_harmlessly(const char *line, size_t length)
{
    sigset_t signals, blocked, pending;
    int cancel_state;

    sigfillset(&signals);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_sigmask(SIG_BLOCK, &signals, &blocked);
    sigpending(&pending);
    if (write(STDERR_FILENO, line, length) < 0 && (errno == EPIPE || errno == EFBIG)) {
        int raised = errno == EPIPE ? SIGPIPE : SIGXFSZ;

        sigemptyset(&signals);
        sigaddset(&signals, raised);
        if (!sigismember(&pending, raised))
            sigtimedwait(&signals, NULL, &(struct timespec){0});
    }
    pthread_sigmask(SIG_SETMASK, &blocked, NULL);
    pthread_setcancelstate(cancel_state, NULL);
}

void hsl_warn(const char *format, ...)
{
    char message[640], line[sizeof(message) + 128];
    int saved_errno = errno;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    if (!stderr_was_replaced())
        write_harmlessly(line, snprintf(line, sizeof(line), "hugeslab: %.64s: %s\n",
                                        program_invocation_short_name, message));
    errno = saved_errno;
}

void hsl_process_refuse(void)
{
    hsl_record_refusal();
    _exit(EXIT_REFUSED);
}
