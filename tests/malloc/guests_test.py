# SPDX-License-Identifier: BSD-3-Clause
"""Programs and surroundings that work with glibc's malloc, and so must with the drop-in."""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import tap
from commands import CC, CXX, output
from launch import HUGESLAB, MIB, plain, programs, report_in, run

LIBRARY, SUBJECT = map(os.path.abspath, sys.argv[1:])
PRELOAD = {"LD_PRELOAD": LIBRARY, "HUGESLAB_RESERVE": "16M"}
HEADERS = "".join(f"#include <{name}.h>\n" for name in (
    "dlfcn", "fcntl", "locale", "malloc", "pthread", "pwd", "stdio", "stdlib", "string",
    "sys/syscall", "sys/wait", "time", "unistd"))
# Exits with 0 if it runs on the heap, whose objects glibc does not count.
ON_THE_HEAP = """int main(void) {
    size_t before = mallinfo2().uordblks;
    return malloc(5000) == NULL || mallinfo2().uordblks != before; }"""


class Guests(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)

    def build(self, name, source, *flags, suffix=".c"):
        path = self.folder / name
        path.with_suffix(suffix).write_text(HEADERS + source)
        output(*(CC if suffix == ".c" else CXX), "-w", "-D_GNU_SOURCE", "-fno-builtin", "-pthread",
               path.with_suffix(suffix), "-o", path, "-Wl,--no-as-needed", *flags)
        return path

    def library(self, name, source):
        return self.build(f"lib{name}.so", source, "-shared", "-fPIC")

    def assert_succeeds(self, *command, **options):
        done = plain("timeout", 20, *command, **options)
        self.assertEqual((done.returncode, done.stderr), (0, ""))

    def assert_runs_preloaded(self, program, **variables):
        self.assert_succeeds("env", *(f"{name}={value}" for name, value in
                                      (PRELOAD | variables).items()), program)


class EarlyCalls(Guests):
    def test_the_first_call_comes_from_inside_libc(self):
        calls = ["atexit(nothing)", "at_quick_exit(nothing)", "pthread_atfork(nothing, 0, 0)",
                 'setenv("A", "b", 1)', "tzset()", 'setlocale(LC_ALL, "C.UTF-8")', "getpwuid(0)",
                 'dlopen("libm.so.6", RTLD_NOW)', 'dlsym(RTLD_DEFAULT, "absent"), dlerror()',
                 "pthread_key_create(&key, 0), pthread_setspecific(key, &key)", 'printf("\\n")']
        cases = "".join(f"case {number}: {call}; break;" for number, call in enumerate(calls))
        program = self.build("program", ON_THE_HEAP, self.library("early", """
            static void nothing(void) {}
            __attribute__((constructor)) static void early(void) {
                pthread_key_t key;
                for (int i = 0; i < 100; i++) switch (atoi(getenv("CALL"))) {""" + cases + "}}"))
        for number, call in enumerate(calls):
            with self.subTest(call):
                self.assert_runs_preloaded(program, CALL=number)

    def test_threads_allocate_while_the_heap_is_made(self):
        self.assert_runs_preloaded(self.build("program", ON_THE_HEAP.replace(
            "{", "{ void finish(void); finish();", 1), self.library("threads", """
            static _Atomic int rounds, stop;
            static pthread_t thread;
            static void *churn(void *kept) {
                for (; !stop; rounds++) {
                    char *fresh = strdup("kept");
                    if (kept != NULL && strcmp(kept = realloc(kept, 200), "kept") != 0) abort();
                    free(kept);
                    kept = fresh;
                }
                return kept;
            }
            static void let_it_run(void) { for (int end = rounds + 100; rounds < end;) usleep(100); }
            __attribute__((constructor)) static void early(void) {
                pthread_create(&thread, NULL, churn, NULL);
                let_it_run();
            }
            void finish(void) { let_it_run(); stop = 1; pthread_join(thread, NULL); }""")))

    def test_hooks_that_allocate(self):
        hooks = "".join(f"""
            long hook_{name}(long a, long b, long c, long d, long e, long f) __asm__("{name}");
            long hook_{name}(long a, long b, long c, long d, long e, long f) {{
                free(strdup("{name}"));
                return ((long (*)())dlsym(RTLD_NEXT, "{name}"))(a, b, c, d, e, f); }}"""
                        for name in ("open64", "read", "close", "mmap64", "madvise", "getpid"))
        self.assert_runs_preloaded(self.build("program", ON_THE_HEAP, self.library("hooks", hooks)))

    def test_an_audit_library_beside_many_with_thread_local_data(self):
        first = self.library("local", "__thread int value = 1; int get(void) { return value; }")
        others = [shutil.copy(first, self.folder / f"liblocal{i}.so") for i in range(40)]
        audit = self.library("audit", "unsigned la_version(unsigned version) { return version; }")
        self.assert_runs_preloaded(self.build("program", ON_THE_HEAP, *others), LD_AUDIT=audit)


class OwnAllocators(Guests):
    USER = """int main(void) {
        void (*sized)(void *, size_t) = (void (*)(void *, size_t))dlsym(RTLD_DEFAULT, "free_sized");
        for (int i = 0; i < 200; i++) {
            char *text = (char *)reallocarray(strdup("kept"), 50, 100);
            if (strcmp(text, "kept") != 0) return 1;
            sized(text, 5000);
            free(aligned_alloc(64, 64));
            free(new char[100]);
            free(new (std::nothrow) int);
            operator delete(malloc(100));
            operator delete(new (std::align_val_t(256)) int, std::align_val_t(256));
        }
        return calls < 200 * 12; }"""

    def assert_gets_every_call(self, allocator):
        source = f'#include <new>\nstatic int calls;\nextern "C" {{ {allocator} }}\n{self.USER}'
        self.assert_runs_preloaded(self.build("program", source, "-std=c++17", suffix=".cpp"))

    def test_one_with_memory_of_its_own(self):
        self.assert_gets_every_call("""
            alignas(256) static char memory[8 << 20], *next = memory;
            void *malloc(size_t size) { return calls++, (next += (size + 256) & -256) - ((size + 256) & -256); }
            void *calloc(size_t count, size_t size) { return malloc(count * size); }
            void *aligned_alloc(size_t, size_t size) { return malloc(size); }
            void free(void *old) { calls++; if (old && (old < memory || old >= next)) abort(); }
            void *realloc(void *old, size_t size) {
                return old ? memmove(malloc(size), old, size) : malloc(size); }""")

    def test_one_that_wraps_the_libc_that_it_finds_by_name(self):
        self.assert_gets_every_call("""
            #define GLIBC(name) (calls++, (decltype(&name))dlsym(libc ? libc : RTLD_NEXT, #name))
            static void *libc;
            __attribute__((constructor)) static void find() { libc = dlopen("libc.so.6", RTLD_NOW); }
            void *malloc(size_t size) { return GLIBC(malloc)(size); }
            void *realloc(void *old, size_t size) { return GLIBC(realloc)(old, size); }
            void free(void *old) { GLIBC(free)(old); }
            void *aligned_alloc(size_t align, size_t size) { return GLIBC(aligned_alloc)(align, size); }""")

    def test_it_gets_no_heap_and_the_report_says_why(self):
        report = run(self.build("program", """void __libc_free(void *);
            void free(void *old) { __libc_free(old); }
            int main(void) { free(malloc(100)); }""")).report
        self.assertEqual((report["exit_status"], report["heap"]), (0, None))
        self.assertRegex(" ".join(report["warnings"]), "^[^;]*; it may have an allocator of its own$")

    def test_taking_the_address_of_free_replaces_nothing(self):
        source = ON_THE_HEAP.replace("{", "{ void *volatile addresses[] = {malloc, free};", 1)
        self.assert_runs_preloaded(self.build("program", source, "-fno-pie", "-no-pie"))

    def test_glibcs_other_names(self):
        self.assert_runs_preloaded(self.build("program", """int main(void) {
            void *__libc_realloc(void *, size_t), __libc_free(void *);
            void (*cfree)(void *) = dlsym(RTLD_DEFAULT, "cfree");
            __libc_free(__libc_realloc(malloc(100), 200));
            cfree(malloc(100)); }"""))


class LargeBlocks(Guests):
    def test_calloc_clears_one_that_the_thread_had_kept(self):
        self.assert_runs_preloaded(self.build("program", """int main(void) {
            size_t size = 6 << 20;
            for (int i = 0; i < 50; i++) free(malloc(1 << 20));
            free(memset(malloc(size), 1, size));
            return memchr(calloc(1, size), 1, size) != NULL; }"""), HUGESLAB_RESERVE="128M")


def limited(kind, value):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (value, value))}


class Surroundings(Guests):
    def report(self, *command, **options):
        done = plain(HUGESLAB, "run", "--json", *command, **options)
        self.assertEqual((done.returncode, len(done.stderr.splitlines())), (0, 1), done.stderr)
        return report_in(done.stderr)

    def test_the_default_heap_takes_a_quarter_of_a_limit(self):
        for kind in resource.RLIMIT_AS, resource.RLIMIT_DATA:
            report = self.report(SUBJECT, "zeros", 100 * MIB, **limited(kind, 160 * MIB))
            self.assertEqual(report["heap"]["bytes"], 40 * MIB)

    def test_a_reserve_needs_little_more_address_space_than_its_size(self):
        limit = limited(resource.RLIMIT_AS, 48 * MIB)
        self.assertEqual(self.report("--reserve=32M", SUBJECT, **limit)["heap"]["bytes"], 32 * MIB)
        done = plain(HUGESLAB, "run", "--reserve=64M", SUBJECT, **limit)
        self.assertEqual(done.returncode, 125)
        self.assertIn("ulimit -v", done.stderr)

    def test_a_descendant_leaves_most_of_a_limit_to_the_program(self):
        script = 'ulimit -v 163840; "$0" hold 10 10 zeros $((140 << 20)); exit $?'
        subject = programs(self.report("--reserve=1G", "--prefault=none", "sh", "-c", script,
                                       SUBJECT))["subject"]
        self.assertEqual((subject["without_heap"], subject["overflow_allocations"]), (0, 0))

    def test_a_descendant_that_limits_itself_still_gets_large_blocks(self):
        script = 'ulimit -v 100000; printf -v text "%2000000s"; text+=$text; echo ${#text}'
        done = run("bash", "-c", script, reserve="256M", options=["--prefault=none"])
        self.assertEqual(done.stdout, "4000000\n")

    def test_without_room_for_any_heap_it_runs_on_glibc(self):
        done = plain(HUGESLAB, "run", "--json", "sh", "-c", 'ulimit -d 1536; exec "$0" hold 10 10',
                     SUBJECT)
        self.assertEqual(done.returncode, 0)
        self.assertRegex(done.stderr, "using glibc's memory: .*ulimit -d")
        self.assertIn("subject could not map a heap", report_in(done.stderr)["warnings"][0])

    def test_a_small_stack_and_few_descriptors(self):
        for kind, value in (resource.RLIMIT_STACK, 64 << 10), (resource.RLIMIT_NOFILE, 4):
            self.assertEqual(plain(SUBJECT, "hold", 10, 10, env=PRELOAD,
                                   **limited(kind, value)).returncode, 0)

    def test_a_warning_that_cannot_be_written_ends_nothing(self):
        reader, writer = os.pipe()
        os.close(reader)
        with open(writer) as pipe, open(self.folder / "log", "w") as file:
            for stderr in pipe, file:
                done = subprocess.run([SUBJECT, "hold", "20", str(MIB)], env=PRELOAD, check=False,
                                      stderr=stderr, **limited(resource.RLIMIT_FSIZE, 0))
                self.assertEqual(done.returncode, 0)

    def unshared(self, kind, script, *command):
        if plain("unshare", "-r", kind, "true").returncode != 0:
            self.skipTest("this user may not make namespaces")
        return plain("unshare", "-r", kind, "sh", "-ec", script + '; exec "$@"', "sh", *command)

    def test_without_proc_and_sys(self):
        done = self.unshared("--mount", "mount -t tmpfs none /proc; mount -t tmpfs none /sys",
                             HUGESLAB, "run", "--json", "--reserve=8M", SUBJECT, "hold", 10, 10)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(report_in(done.stderr)["heap"]["bytes"], 8 * MIB)


class Descendants(Guests):
    def resident(self, *steps):
        """What a descendant has beyond the same program on glibc."""
        if os.environ.get("TEST_CHECKED") == "true":
            self.skipTest("the checked build writes to all of every heap")
        done = run(SUBJECT, *steps, "resident", reserve="256M", options=["--prefault", "none"])
        self.assertEqual(done.report["overflow_allocations"], 0)
        return int(done.stdout) - int(plain(SUBJECT, *steps, "resident").stdout)

    def test_pages_that_are_not_used_cost_nothing(self):
        for steps in (["sparse", 100, MIB], ["sparse", 4000, 30000], ["zeros", 64 << 10] * 1000,
                      ["hold", 1, 50 * MIB, "drop"]):
            with self.subTest(steps[:4]):
                self.assertLess(self.resident(*steps), 8 * MIB)

    def test_children_of_a_runtime_that_keeps_its_first_environment(self):
        if os.environ.get("TEST_CHECKED") == "true":
            self.skipTest("the checked build writes to all of every heap")
        source = """int main(int count, char **arguments) {
            if (fork() == 0) execve(arguments[1], arguments + 1, arguments + count + 1);
            int status = 1;
            wait(&status);
            return status != 0; }"""
        for flags in [], ["-static"]:
            done = plain(self.build("runtime", source, *flags), SUBJECT, "resident",
                         env=PRELOAD | {"HUGESLAB_RESERVE": "64M"})
            self.assertEqual(done.returncode, 0, done.stderr)
            self.assertLess(int(done.stdout), 8 * MIB)


if __name__ == "__main__":
    tap.main()
