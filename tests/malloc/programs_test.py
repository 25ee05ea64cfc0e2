# SPDX-License-Identifier: BSD-3-Clause
"""Real programs give the same results on the drop-in as on glibc. --full makes each run long."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import unittest
from contextlib import contextmanager
from pathlib import Path

import tap
from launch import HUGESLAB, plain, programs, report_in, run

FULL = "--full" in sys.argv
SCALE = 20 if FULL else 1
RESERVE = "512M" if FULL else "64M"
SOURCES = Path(__file__).resolve().parents[2] / "src"


class Programs(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)

    def need(self, *names):
        for name in names:
            if shutil.which(name) is None:
                self.skipTest(f"{name} is not installed")

    def same(self, *command, options=(), keep=lambda output: output, statuses=(0,), **more):
        """Runs on glibc, with room, and on a heap that overflows. Returns the second's programs."""
        self.need(command[0])
        expected = plain(*command, cwd=tempfile.mkdtemp(dir=self.folder), **more)
        self.assertIn(expected.returncode, statuses, expected.stdout + expected.stderr)
        self.assertTrue(keep(expected.stdout))
        for reserve in "2M", RESERVE:
            done = run(*command, reserve=reserve, options=options,
                       cwd=tempfile.mkdtemp(dir=self.folder), **more)
            self.assertEqual(keep(done.stdout), keep(expected.stdout), done.stderr)
            self.assertEqual(done.returncode, expected.returncode, done.stderr)
        self.assertGreater(done.report["peak_bytes"], 0)
        return programs(done.report)

    def test_bash_pipeline(self):
        script = (f"seq {50000 * SCALE} | rev | sort -S 8M | awk '{{n[$1 % 997]++}} "
                  "END {for (k in n) print k, n[k]}' | sort -n | gzip | zcat | sha256sum;"
                  f"for i in $(seq {30 * SCALE}); do a+=($(expr $i + 1)); done; echo ${{a[@]}}")
        seen = self.same("bash", "-o", "pipefail", "-c", script)
        self.assertEqual((seen["expr"]["processes"], seen["expr"]["prefaulted"]), (30 * SCALE, 0))

    def test_sqlite(self):
        self.same("sqlite3", "test.db", f"""
            create table t as select value id, printf('%.*c%d', value % 300, 'x', value * 7919 % 1009)
                name from generate_series(1, {20000 * SCALE});
            create index by_name on t(name);
            delete from t where id % 3 = 0;
            vacuum;
            pragma integrity_check;
            select count(distinct name), hex(sha3(group_concat(name))) from t;""")

    def test_git(self):
        self.need("git")
        script = """git init -q && cp -R "$0" . && git add . && git commit -qm one &&
            sed -i s/size/bytes/ src/*/*.c && git commit -qam two && git gc -q --aggressive &&
            git fsck --strict && git clone -q --no-local . copy && git -C copy log -p | sha256sum"""
        identity = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in
                    (("NAME", "test"), ("EMAIL", "test@example.org"), ("DATE", "2020-01-01T00:00Z"))}
        self.same("sh", "-c", script, SOURCES, env=identity | {"GIT_CONFIG_GLOBAL": os.devnull})

    def test_gxx_and_its_cc1plus(self):
        source = ('#include <regex>\nbool f(char *s) { return regex_match(s, std::regex("a+")); }'
                  if FULL else "#include <map>\nint f(std::map<int, int> m) { return m[1]; }")
        seen = self.same("g++", "-O2", "-S", "-o-", "-xc++", "-", input=source,
                         options=["--prefault", "cc1plus"])
        self.assertEqual((seen["cc1plus"]["prefaulted"], seen["g++"]["prefaulted"]), (1, 0))
        self.assertGreater(seen["cc1plus"]["peak_bytes"], 1 << 20)

    def test_pythons_own_tests(self):
        if plain(sys.executable, "-c", "import test.test_json").returncode != 0:
            self.skipTest("Python's test modules are not installed")
        modules = (["test_json", "test_threading", "test_subprocess"] if FULL else
                   ["test_json", "test_threading", "-m", "*TestCDecode*", "-m", "*_fork*"])
        verdicts = re.compile(r"^(?:Ran [1-9]\d*|OK.*|FAIL.*|ERROR.*)", re.MULTILINE)
        # Status 2: some installations fail a test on glibc too, which must then be the same one.
        self.same(sys.executable, "-m", "test", "-v", *modules, env={"PYTHONMALLOC": "malloc"},
                  keep=verdicts.findall, statuses=(0, 2))

    def ask(self, *words):
        return plain("redis-cli", "-s", self.folder / "socket", *words).stdout.strip()

    def wait_for(self, question, answer):
        deadline = time.monotonic() + 60
        while answer not in self.ask(*question):
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.02)

    @contextmanager
    def redis(self, reserve=None):
        prefix = [HUGESLAB, "run", "--json", "--reserve", reserve] if reserve else []
        with subprocess.Popen(
                [*prefix, "redis-server", "--port", "0", "--unixsocket", "socket", "--save", "",
                 "--enable-debug-command", "yes", "--logfile", "log"],
                cwd=self.folder, stderr=subprocess.PIPE, text=True) as server:
            try:
                self.wait_for(["ping"], "PONG")
                yield
            finally:
                server.terminate()
            errors = server.stderr.read()
        self.assertEqual(server.returncode, 0, errors)
        if reserve:
            self.assertGreater(report_in(errors)["peak_bytes"], 2 << 20)

    def benchmark(self, *options):
        done = plain("redis-benchmark", "-s", self.folder / "socket", "-q", "-P", 16,
                     "-n", 8000 * SCALE, *options)
        self.assertEqual(done.returncode, 0, done.stderr)

    def test_redis_with_bgsave_and_reload(self):
        self.need("redis-server", "redis-benchmark", "redis-cli")
        digests = set()
        for reserve in None, "2M", RESERVE:
            (self.folder / "dump.rdb").unlink(missing_ok=True)
            with self.redis(reserve):
                self.ask("debug", "populate", 30000 * SCALE)
                self.benchmark("-t", "set,get,incr,lpush,lpop,sadd,hset,zadd,mset")
                digests.add(self.ask("debug", "digest"))
                self.benchmark("-t", "set,lpush,sadd,hset,zadd", "-r", 100000, "-d", 100)
                saved = self.ask("debug", "digest")
                self.assertIn("started", self.ask("bgsave"))
                self.benchmark("-t", "set,lpop,spop", "-r", 100000, "-d", 200)
                self.wait_for(["info", "persistence"], "rdb_bgsave_in_progress:0")
                self.assertIn("rdb_last_bgsave_status:ok", self.ask("info", "persistence"))
                self.assertNotEqual(self.ask("debug", "digest"), saved)
                self.assertEqual(self.ask("debug", "reload", "nosave"), "OK")
                self.assertEqual(self.ask("debug", "digest"), saved)
        self.assertRegex(" ".join(digests), "^[0-9a-f]{40}$")


if __name__ == "__main__":
    tap.main()
