# SPDX-License-Identifier: BSD-3-Clause
"""Building from a git URL and from the release tarball: unoptimised, to be quick."""

import functools
import shutil
import unittest
from pathlib import Path

import tap
from commands import attempt, output
from installation import (
    COMPILERS,
    Installation,
    assert_runs,
    consumer,
    needed,
    new_folder,
)
from manual import SOURCE

GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=no"]


@functools.cache
def repository():
    """The sources as they are now, committed or not, in a repository of their own."""
    folder = new_folder()
    output(*GIT, "init", "--initial-branch=main", folder)
    output(*GIT, f"--work-tree={SOURCE}", "add", "--all", cwd=folder)
    output(*GIT, "commit", "--message=Sources", cwd=folder)
    output(*GIT, "reset", "--hard", cwd=folder)
    return folder


@functools.cache
def core_packages():
    """Variables under which pkg-config and CMake know hwloc and libnuma, and nothing else."""
    folder = new_folder()
    waiting = ["hwloc", "numa"]
    while waiting:
        name = waiting.pop()
        shutil.copy(
            Path(output("pkg-config", "--variable=pcfiledir", name).strip(), f"{name}.pc"), folder
        )
        required = output("pkg-config", "--print-requires", "--print-requires-private", name)
        waiting += [line.split()[0] for line in required.splitlines()]
    variables = {"PKG_CONFIG_LIBDIR": folder, "PKG_CONFIG_PATH": "", "CMAKE": "false"}
    assert attempt("pkg-config", "--exists", "libdpdk", **variables).returncode != 0
    return variables


def configure(folder, *options):
    output("meson", "setup", "build", *options, cwd=folder, **core_packages())
    return folder / "build"


@unittest.skipUnless(shutil.which("git"), "needs git")
class Sources(unittest.TestCase):
    def test_subproject_from_a_git_url(self):
        folder = consumer()
        (folder / "subprojects").mkdir()
        (folder / "subprojects/hugeslab.wrap").write_text(
            f"[wrap-git]\nurl = {repository().as_uri()}\nrevision = main\n\n"
            "[provide]\ndependency_names = hugeslab\n"
        )
        build = configure(folder)
        for kind in ["shared", "static"]:
            output("meson", "configure", f"-Dhugeslab:default_library={kind}", build)
            output("ninja", "-C", build, "use_c", "use_cpp", **core_packages())
            for program in build / "use_c", build / "use_cpp":
                self.assertEqual("hugeslab" in str(needed(program)), kind == "shared")
                assert_runs(program)

    def test_tarball_without_dpdk_or_liburing(self):
        build = configure(repository())
        output("meson", "dist", "--no-tests", "--formats=gztar", "-C", build)
        (tarball,) = build.glob("meson-dist/*.tar.gz")
        folder = new_folder()
        output("tar", "--strip-components=1", "-xf", tarball, cwd=folder)
        self.assertIn("The hugeslab authors", (folder / "LICENSE").read_text())
        installed = Installation(configure(folder, "-Ddebug=false", "-Doptimization=0"))
        self.assertEqual(installed.packages, ["hugeslab", "hugeslab-thread"])
        for language in COMPILERS:
            program = installed.compile(language, installed.flags("--cflags", "--libs", "hugeslab"))
            assert_runs(program, LD_LIBRARY_PATH=installed.lib)


if __name__ == "__main__":
    tap.main()
