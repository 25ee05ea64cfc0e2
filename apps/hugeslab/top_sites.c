/* SPDX-License-Identifier: BSD-3-Clause */
/* Ranks the profiler's sites, and has addr2line name them. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "top.h"

#define NAMED_SITES 12

/* addr2line lists a function and a place for each level of inlining, innermost first. */
static json_t *read_callers(FILE *answer)
{
    char function[4096], place[PATH_MAX];

    while (fgets(function, sizeof(function), answer) && fgets(place, sizeof(place), answer)) {
        if (function[0] == '?' || strncmp(function, "hsl_", 4) == 0 ||
            strstr(place, "/include/hugeslab/") != NULL)
            continue;
        function[strcspn(function, "\n")] = '\0';
        place[strcspn(place, "\n")] = '\0';

        char *name = basename(place), *remark = strstr(name, " (discriminator");

        if (remark != NULL)
            *remark = '\0';
        return json_pack("{s:s, s:s}", "function", function, "line", strchr(name, '?') ? "" : name);
    }
    return NULL;
}

/* NULL without addr2line, the file or its symbols. */
static json_t *look_up(const char *file, const char *offset)
{
    const char *command[] = {"addr2line", "-Cfie", file, "--", offset, NULL};
    posix_spawn_file_actions_t actions;
    int ends[2];
    pid_t child;

    if (pipe2(ends, O_CLOEXEC) != 0)
        return NULL;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);

    bool started = posix_spawnp(&child, command[0], &actions, NULL, (char **)command, environ) == 0;
    FILE *answer = fdopen(ends[0], "r");

    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);

    json_t *names = answer != NULL ? read_callers(answer) : NULL;

    if (answer != NULL)
        fclose(answer);
    if (started)
        (void)TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    return names;
}

static void name_site(json_t *site, int pid)
{
    static json_t *known;
    char path[PATH_MAX + 32], offset[32];

    if (member_text(site, "file")[0] != '/')
        return;
    if (known == NULL)
        known = json_object();
    if (json_object_get(known, member_text(site, "address")) == NULL) {
        /* The program may have another root than ours, as in a container. */
        snprintf(path, sizeof(path), "/proc/%d/root%s", pid, member_text(site, "file"));
        snprintf(offset, sizeof(offset), "%#llx", strtoull(member_text(site, "offset"), NULL, 16));

        json_t *names = look_up(access(path, R_OK) == 0 ? path : member_text(site, "file"), offset);

        json_object_set_new(known, member_text(site, "address"), names ? names : json_object());
    }
    json_object_update(site, json_object_get(known, member_text(site, "address")));
}

/* The dump has a site for each whole stack. */
static json_t *merge_sites(const json_t *heap)
{
    static const char *const sums[] = {"in_use", "objects"};
    json_t *by_id = json_object(), *merged = json_array(), *site;

    FOR_EACH_IN(site, heap, "sites")
    {
        json_t *id = json_sprintf("%lld %s %zu:%s%s", member_number(site, "pid"),
                                  member_text(site, "address"), strlen(member_text(site, "type")),
                                  member_text(site, "type"), member_text(site, "budget"));
        json_t *first = json_object_get(by_id, json_string_value(id));

        for (size_t i = 0; first != NULL && i < COUNT_OF(sums); i++)
            json_integer_set(json_object_get(first, sums[i]),
                             member_number(first, sums[i]) + member_number(site, sums[i]));
        if (first == NULL) {
            json_object_set(site, "id", id);
            json_object_set(by_id, json_string_value(id), site);
            json_array_append(merged, site);
        }
        json_decref(id);
    }
    json_decref(by_id);
    return merged;
}

void top_rank_sites(json_t *heap, int pid)
{
    json_t *merged = merge_sites(heap), *ranked = top_sorted_by(merged, "in_use");

    for (size_t i = 0; i < min_size(json_array_size(ranked), NAMED_SITES); i++)
        name_site(json_array_get(ranked, i), pid);
    json_object_set_new(heap, "sites", ranked);
    json_decref(merged);
}
