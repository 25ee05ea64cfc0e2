/* SPDX-License-Identifier: BSD-3-Clause */
/* hugeslab run --profile: from the command's tables to the user's file. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "debug/dump_writer.h"
#include "malloc/profiling.h"
#include "run.h"

static const char *path;
static const struct shared_profile *shared;

void run_profile_open(const char *file, struct report *report)
{
    /* A file that cannot be written is better found now than after a day's run. */
    int trial = open(file, O_WRONLY | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0666);

    if (trial < 0 || close(trial) != 0)
        err(EXIT_REFUSED, "cannot write %s", file);
    if (report == NULL || (shared = run_share(sizeof(*shared), &report->profile_id)) == NULL)
        err(EXIT_REFUSED, "cannot get shared memory for the profile (see ipcs -l)");
    report->wants_profile = true;
    path = file;
}

/* Closes the stream, which may be NULL. False, and errno, on failure. */
static bool write_to(FILE *stream)
{
    if (stream == NULL)
        return false;
    hsl_profile_print((const struct profile *)shared->tables, FIRST_GENERATION, false, stream);
    for (size_t i = 0; i < min_size(shared->maps_used, MAPS_BYTES); i++) {
        char byte = PEEK(shared->maps[i]);

        if (byte != '\0')
            fputc(byte, stream);
    }

    int result = hsl_dump_flush(stream);

    if (fclose(stream) != 0)
        return false;
    errno = -result;
    return result == 0;
}

/* By a rename, so that a reader never finds half a profile. That would destroy a link or a device.
 */
static bool replace_file(void)
{
    struct stat old;
    char *beside;

    if (lstat(path, &old) != 0 || !S_ISREG(old.st_mode) || asprintf(&beside, "%s.XXXXXX", path) < 0)
        return false;
    int file = mkostemp(beside, O_CLOEXEC);
    bool done = file >= 0 && write_to(fdopen(file, "w")) &&
                chmod(beside, old.st_mode & ACCESSPERMS) == 0 && rename(beside, path) == 0;

    if (file >= 0 && !done)
        unlink(beside);
    free(beside);
    return done;
}

bool run_profile_is_open(void)
{
    return shared != NULL;
}

void run_profile_refresh(void)
{
    if (shared->owner != 0)
        replace_file();
}

void run_profile_finish(void)
{
    if (shared == NULL)
        return;

    const struct profile *profile = (const struct profile *)shared->tables;

    if (shared->owner == 0)
        warnx("there is no profile, as no program had a prefaulted heap");
    else if (!replace_file() && !write_to(fopen(path, "we")))
        warn("cannot write %s", path);
    else if (profile->dropped_samples + profile->shortened_stacks != 0)
        warnx("the profiler's tables overflowed: %lld samples dropped, %lld stacks cut short",
              (long long)profile->dropped_samples, (long long)profile->shortened_stacks);
}
