/* SPDX-License-Identifier: BSD-3-Clause */
#include "support/host.h"

#include <errno.h>
#include <grp.h>
#include <seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/rseq.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/unit.h"

#define NOBODY 65534

/* The tests' own reading of sysfs, so that a fault in the library's cannot make them skip. */
void read_line(const char *path, char *line, int size)
{
    FILE *file = fopen(path, "r");

    if (file == NULL || fgets(line, size, file) == NULL)
        line[0] = '\0';
    if (file != NULL)
        fclose(file);
}

static size_t pool_count(size_t page_size, const char *name)
{
    char path[128], line[32];

    snprintf(path, sizeof(path), "/sys/kernel/mm/hugepages/hugepages-%zukB/%s_hugepages",
             page_size >> 10, name);
    read_line(path, line, sizeof(line));
    return strtoul(line, NULL, 10);
}

size_t free_hugepages(size_t page_size)
{
    size_t unused = pool_count(page_size, "free"), promised = pool_count(page_size, "resv");

    return unused > promised ? unused - promised : 0;
}

/* A cgroup can withhold pages that the host has free, and does by default in a pod. */
static bool may_take(size_t page_size, size_t count)
{
    int flags =
        MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | __builtin_ctzl(page_size) << MAP_HUGE_SHIFT;
    void *pages = mmap(NULL, page_size * count, PROT_READ | PROT_WRITE, flags, -1, 0);

    if (pages == MAP_FAILED)
        return false;
    bool taken = madvise(pages, page_size * count, MADV_POPULATE_WRITE) == 0 || errno == EINVAL;

    munmap(pages, page_size * count);
    return taken;
}

void need_hugepages(size_t page_size, size_t count)
{
    need_real_kernel();
    if (free_hugepages(page_size) < count || !may_take(page_size, count))
        skip_because("this needs %zu free hugepages of %zu MiB", count, page_size >> 20);
}

void need_thp(void)
{
    char modes[64];

    need_real_kernel();
    read_line("/sys/kernel/mm/transparent_hugepage/enabled", modes, sizeof(modes));
    if (modes[0] == '\0' || strstr(modes, "[never]") != NULL)
        skip_because("this host has no transparent hugepages");
}

void need_real_kernel(void)
{
    if (prctl(PR_GET_SECCOMP) < 0)
        skip_because("this needs a real kernel, with seccomp");
}

extern void __sanitizer_print_stack_trace(void) __attribute__((weak));

void need_no_sanitizer(void)
{
    if (__sanitizer_print_stack_trace != NULL)
        skip_because("a sanitizer's own faults and mappings would count");
}

__attribute__((noinline)) static void touch_stack(void)
{
    char room[64 << 10];

    explicit_bzero(room, sizeof(room));
}

long page_faults(void)
{
    struct rusage usage;

    touch_stack();
    /* The kernel writes here when it preempts the thread, which after a fork copies the page. */
    ((volatile struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset))->flags |= 0;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt + usage.ru_majflt;
}

pid_t child_start(void (*body)(void *context), void *context)
{
    static const int caught[] = {SIGFPE, SIGILL, SIGSEGV, SIGBUS, SIGSYS};

    fflush(NULL);
    pid_t child = fork();

    require(child >= 0);
    if (child > 0)
        return child;
    /* Otherwise cmocka would go on to the next test in the child too. */
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    for (size_t i = 0; i < sizeof(caught) / sizeof(caught[0]); i++)
        signal(caught[i], SIG_DFL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    setvbuf(stdout, NULL, _IONBF, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    body(context);
    _exit(0);
}

int child_wait(pid_t child)
{
    int status;

    require(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void child_run(void (*body)(void *context), void *context)
{
    assert_int_equal(child_wait(child_start(body, context)), 0);
}

int child_capture(void (*body)(void *context), void *context, char *text, size_t size)
{
    int file = memfd_create("stderr", 0), saved = dup(STDERR_FILENO);

    require(file >= 0 && saved >= 0 && dup2(file, STDERR_FILENO) >= 0);
    pid_t child = child_start(body, context);

    require(dup2(saved, STDERR_FILENO) >= 0);
    int status = child_wait(child);
    ssize_t length = pread(file, text, size - 1, 0);

    require(length >= 0);
    text[length] = '\0';
    close(file);
    close(saved);
    return status;
}

void drop_privileges(void)
{
    if (geteuid() == 0)
        require(setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
}

void deny_calls(int code, ...)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    va_list names;

    va_start(names, code);
    for (const char *name; (name = va_arg(names, const char *)) != NULL;)
        assert_int_equal(
            seccomp_rule_add(filter, SCMP_ACT_ERRNO(code), seccomp_syscall_resolve_name(name), 0),
            0);
    va_end(names);
    assert_int_equal(seccomp_load(filter), 0);
    seccomp_release(filter);
}
