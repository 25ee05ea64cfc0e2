# SPDX-License-Identifier: BSD-3-Clause
"""installed_test.py BUILD: what `meson install` gives, and that users' programs work with it."""

import ctypes
import json
import re
import shutil
import sys
import unittest
from pathlib import Path

import captures
import tap
from commands import CC, attempt, output
from installation import (
    COMPILERS,
    Installation,
    assert_runs,
    consumer,
    described,
    needed,
    new_folder,
)
from manual import EAL, SOURCE, arguments_of, examples, packages_of

INSTALLED = Installation(sys.argv[1])
HEADERS = INSTALLED.include / "hugeslab"
LAYOUT = re.search(r"#define HSL_LAYOUT (\d+)", (HEADERS / "inline.h").read_text())[1]
ADAPTERS = ["dpdk", "thread", "uring"]


def package_of(header):
    return f"hugeslab-{header.stem}" if header.stem in ADAPTERS else "hugeslab"


def declared(package):
    """The functions and variables that a library's headers mark HSL_API or HSL_INLINE."""
    headers = [*HEADERS.glob("*.h"), SOURCE / "src/pool/embedding.h"]
    text = "".join(path.read_text() for path in headers if package_of(path) == package)
    text = re.sub(r"HSL_FOR_LAYOUT\((\w+)\)", rf"\1_layout{LAYOUT}", text)
    text = re.sub(r"__attribute__\(\(.*?\)\)+", "", text)
    marked = r"^(?:extern )?HSL_(?:API|INLINE)\b[^;(]*?(\w+)\s*[(;\[]"
    aliased = r"^#define \w+ (\w+_layout\d+)$"
    return {name for form in [marked, aliased] for name in re.findall(form, text, re.MULTILINE)}


def listed(library):
    """The entries of a library's version script, as nm shows them. A wildcard matches nothing."""
    path = "hugeslab.map" if library == "hugeslab" else f"{library.split('-')[1]}/exports.map"
    nodes = re.findall(r"(\S*) ?\{\s*global:(.*?)(?:local:|\})", read(f"src/{path}"), re.DOTALL)
    return {
        f"{name}@@{node}" if node else name
        for node, names in nodes
        for name in re.findall(r"(\S+);", names)
    }


def read(path):
    return (SOURCE / path).read_text()


def symbols(library, *options):
    listing = output("nm", "--defined-only", "--extern-only", *options, library)
    return set(re.findall(r"^\w+ [^A] (\S+)", listing, re.MULTILINE))


class Files(unittest.TestCase):
    def test_every_header_is_installed_with_its_library(self):
        wanted = {
            path.name
            for path in (SOURCE / "include/hugeslab").iterdir()
            if package_of(path) in INSTALLED.packages
        }
        self.assertIn("hugeslab.hpp", wanted)
        self.assertEqual({path.name for path in HEADERS.iterdir()}, wanted)

    def test_each_header_compiles_alone(self):
        for header in HEADERS.iterdir():
            flags = INSTALLED.flags("--cflags", package_of(header))
            flags = [re.sub(r"^-I(?=.*dpdk)", "-isystem", flag) for flag in flags]
            if header.stem in ["dpdk", "uring"]:
                flags.append("-D_GNU_SOURCE")  # as their own headers need
            for language in ["cpp"] if header.suffix == ".hpp" else COMPILERS:
                source = new_folder() / f"alone.{language}"
                source.write_text(f"#include <hugeslab/{header.name}>\nint alone;\n")
                output(*COMPILERS[language], "-fsyntax-only", source, *flags)

    def test_libraries_export_what_is_listed(self):
        for library in [*INSTALLED.packages, "hugeslab-malloc"]:
            with self.subTest(library):
                exported = symbols(INSTALLED.lib / f"lib{library}.so", "--dynamic")
                self.assertEqual(exported, listed(library))

    def test_the_lists_have_their_headers_names_and_no_others(self):
        for package in INSTALLED.packages:
            with self.subTest(package):
                self.assertGreater(len(declared(package)), 3)
                self.assertEqual({e.split("@")[0] for e in listed(package)}, declared(package))

    def test_all_agree_on_the_version(self):
        (version,) = INSTALLED.flags("--modversion", "hugeslab")
        header = (HEADERS / "version.h").read_text()
        self.assertEqual(".".join(re.findall(r"#define HSL_VERSION_\w+ (\d+)", header)), version)
        major, minor, patch = map(int, version.split("."))
        library = ctypes.CDLL(INSTALLED.lib / f"libhugeslab.so.{LAYOUT}")
        self.assertEqual(library.hsl_version(), 10000 * major + 100 * minor + patch)
        self.assertEqual(re.search(r"^## (\d\S*)", read("CHANGELOG.md"), re.MULTILINE)[1], version)
        entries = " ".join(entry for package in INSTALLED.packages for entry in listed(package))
        self.assertEqual(set(re.findall(r"@@HUGESLAB_INTERNAL_(\S+)", entries)), {version})

    def test_static_libraries_keep_to_their_prefix(self):
        for package in INSTALLED.packages:
            with self.subTest(package):
                names = symbols(INSTALLED.lib / f"lib{package}.a")
                self.assertEqual(declared(package) - names, set())
                self.assertEqual({name for name in names if not name.startswith("hsl_")}, set())

    def test_loadable_libraries_export_nothing_of_the_core(self):
        names = symbols(INSTALLED.lib / "libhugeslab-malloc.so", "--dynamic")
        self.assertIn("malloc", names)
        self.assertEqual({name for name in names if "hsl_" in name}, set())
        if "hugeslab-dpdk" in INSTALLED.packages:
            driver = INSTALLED.lib / "librte_mempool_hugeslab.so"
            self.assertEqual(symbols(driver, "--dynamic"), set())
            self.assertNotRegex(" ".join(needed(driver)), "rte_|hugeslab")

    @unittest.skipUnless("hugeslab-dpdk" in INSTALLED.packages, "needs DPDK")
    def test_an_option_puts_the_driver_in_dpdks_plugin_folder(self):
        build = new_folder()
        options = ["-Ddpdk_plugin=true", "-Dtests=disabled", "-Dprograms=disabled"]
        output("meson", "setup", *options, build, SOURCE)
        plugin = f"{build}/src/mempool/librte_mempool_hugeslab.so"
        folder = Path(described(build, "installed")[plugin]).parent
        self.assertTrue((folder / "librte_mempool_ring.so").exists())
        self.assertRegex(folder.name, r"^pmds-")

    def test_core_needs_neither_dpdk_nor_liburing(self):
        libraries = needed(INSTALLED.lib / "libhugeslab.so")
        flags = INSTALLED.flags("--static", "--cflags", "--libs", "hugeslab")
        self.assertIn("-lhwloc", flags)
        self.assertNotRegex(" ".join(libraries + flags), r"rte_|luring|liburing")

    def test_every_program_starts_and_has_a_man_page(self):
        for program in INSTALLED.prefix.glob("bin/*"):
            with self.subTest(program.name):
                self.assertIn(program.name, output(program, "--help"))
                self.assertTrue((INSTALLED.prefix / f"share/man/man1/{program.name}.1").exists())


class Programs(unittest.TestCase):
    def installed(self, name):
        if not (INSTALLED.prefix / "bin" / name).exists():
            self.skipTest(f"{name} is not in this build")
        return INSTALLED.prefix / "bin" / name

    def test_flows_counts_packets(self):
        options = ["--no-huge", "--json", "--heap=16M", "--flows=100", "--packets=1000"]
        summary = json.loads(output(self.installed("hugeslab-flows"), *options))
        self.assertEqual((summary["allocator"], summary["flow_packets"]), ("hugeslab", 1000))

    def test_run_preloads_the_installed_library(self):
        maps = output(self.installed("hugeslab"), "run", "--", "cat", "/proc/self/maps")
        self.assertIn(str(INSTALLED.lib / "libhugeslab-malloc.so"), maps)

    def test_benchmark_finds_every_interface(self):
        options = ["--no-huge", "--duration=1", "--repeats=1", "--live=100", "--reserve=32M"]
        table = output(self.installed("hugeslab-bench"), "-wburst", "-a*hugeslab*", *options)
        for name, reason in re.findall(r"(\S+) +no result: (.*)", table):
            if name not in ["hugeslab-1g", "hugeslab-thp"]:  # the host may lack their pages
                self.assertIn("not in this build", reason, name)


class Consumers(unittest.TestCase):
    def test_shared(self):
        for language in COMPILERS:
            program = INSTALLED.compile(language, INSTALLED.flags("--cflags", "--libs", "hugeslab"))
            self.assertIn(f"libhugeslab.so.{LAYOUT}", needed(program))
            assert_runs(program, LD_LIBRARY_PATH=INSTALLED.lib)

    def test_static(self):
        flags = INSTALLED.flags("--cflags", "--libs-only-L", "hugeslab")
        flags += ["-l:libhugeslab.a", *INSTALLED.flags("--libs", "hwloc", "numa")]
        for language in COMPILERS:
            assert_runs(INSTALLED.compile(language, flags))

    def test_each_adapter_shared_and_static(self):
        for package in set(INSTALLED.packages) - {"hugeslab"}:
            code = next(code for _, _, code in examples() if package in packages_of(code))
            shared = INSTALLED.flags("--cflags", "--libs", package)
            static = [re.sub(r"^-l(hugeslab.*)", r"-l:lib\1.a", flag) for flag in shared]
            for flags in shared, [*static, "-lhwloc", "-lnuma"]:
                with self.subTest(package, static=flags is not shared):
                    folder = new_folder()
                    (folder / "use.c").write_text(code)
                    output(*CC, "use.c", "-pthread", *flags, cwd=folder)
                    self.assertEqual("hugeslab" in str(needed(folder / "a.out")), flags is shared)
                    output(folder / "a.out", *arguments_of(code), LD_LIBRARY_PATH=INSTALLED.lib)

    @unittest.skipUnless(shutil.which("cmake"), "needs cmake")
    def test_cmake(self):
        folder = consumer()
        output("cmake", "-GNinja", "-Bbuild", cwd=folder, PKG_CONFIG_PATH=INSTALLED.pkgconfig)
        output("ninja", "-Cbuild", cwd=folder)
        assert_runs(folder / "build/use_c")
        assert_runs(folder / "build/use_cpp")

    def test_another_language_calls_the_inline_functions(self):
        library = ctypes.CDLL(INSTALLED.lib / "libhugeslab.so")

        def call(name, *arguments):
            function = getattr(library, f"hsl_{name}")
            function.restype = ctypes.c_void_p
            return ctypes.c_void_p(function(*arguments))

        pages = ctypes.c_int()
        library.hsl_pages_parse(b"4K", ctypes.byref(pages), None)
        config = (ctypes.c_size_t * 2)(16 << 20, pages.value)  # the first two fields alone
        heap = call("heap_create_sized", config, ctypes.c_size_t(ctypes.sizeof(config)), None)
        lcore = call("lcore_attach", heap, -1, None)
        found = call("alloc", lcore, ctypes.c_size_t(100))
        self.assertGreaterEqual(call("usable_size", lcore, found).value, 100)
        stats = (ctypes.c_uint64 * 2)(0, 7)  # one field, and what lies behind it
        self.assertEqual(library.hsl_stats_node_sized(heap, -1, stats, ctypes.c_size_t(8)), 0)
        self.assertEqual((stats[0] % (16 << 20), stats[0] > 0, stats[1]), (0, True, 7))
        self.assertFalse(hasattr(library, "hsl_stats_node"))
        call("free", lcore, found)
        call("heap_destroy", heap)

    def test_another_layout_neither_links_nor_starts(self):
        folder = consumer()
        header = shutil.copytree(HEADERS, folder / "hugeslab") / "inline.h"
        header.write_text(header.read_text().replace(f"##_layout{LAYOUT}", "##_layout0"))
        flags = [f"-I{folder}", *INSTALLED.flags("--libs", "hugeslab")]
        self.assertRegex(attempt(*CC, "use.c", *flags, cwd=folder).stderr, "undefined.*_layout0")

        # Linked against a library that has that layout, and then run without it.
        slow = re.findall(r"HSL_FOR_LAYOUT\((hsl_\w+)\)", header.read_text())
        (folder / "old.c").write_text("".join(f"void {f}_layout0(void) {{}}" for f in set(slow)))
        output(*CC, "-shared", "old.c", "-o", "libold.so", cwd=folder)
        output(*CC, "use.c", *flags, "-L.", "-lold", cwd=folder)
        output(*CC, "-shared", "-xc", "/dev/null", "-o", "libold.so", cwd=folder)
        done = attempt(folder / "a.out", LD_LIBRARY_PATH=f"{INSTALLED.lib}:{folder}")
        self.assertRegex(done.stderr, r"undefined symbol: \w+_layout0")
        self.assertNotIn("finished", done.stdout)


@unittest.skipUnless("hugeslab-dpdk" in INSTALLED.packages, "needs DPDK")
class StaticDpdk(unittest.TestCase):
    """Programs that link DPDK statically, as upstream builds its own."""

    def forward(self, flags, *options):
        folder = new_folder()
        dpdk = INSTALLED.flags("--static", "--cflags", "--libs", "libdpdk")
        output(*CC, SOURCE / "tests/dpdk/forward.c", *flags, *dpdk, cwd=folder)
        self.assertNotRegex(" ".join(needed(folder / "a.out")), "rte_|hugeslab")

        frames = [frame for _, frame in captures.traffic(count=5000)]
        (folder / "in.pcap").write_bytes(captures.pcap(frames))
        port = "--vdev=net_pcap0,rx_pcap=in.pcap,tx_pcap=out.pcap"
        command = [folder / "a.out", *EAL, port, *options, "--", str(len(frames))]
        text = output(*command, cwd=folder, LD_LIBRARY_PATH=INSTALLED.lib)
        self.assertRegex(text, r"drivers: .*ring_mp_mc.* hugeslab\npool: hugeslab\n")
        self.assertTrue(captures.frames_of((folder / "out.pcap").read_bytes()) == frames)

    def test_forwards_on_the_plugin(self):
        self.forward([], "-d", "librte_mempool_hugeslab.so", "--mbuf-pool-ops-name=hugeslab")

    def test_forwards_on_the_archives_of_driver_and_adapter(self):
        driver = "-Wl,--whole-archive -l:librte_mempool_hugeslab.a -Wl,--no-whole-archive"
        adapter = "-l:libhugeslab-dpdk.a -l:libhugeslab.a -lhwloc -lnuma"
        paths = INSTALLED.flags("--cflags", "--libs-only-L", "hugeslab")
        self.forward(["-DIN_HEAP", *paths, *driver.split(), *adapter.split()])


if __name__ == "__main__":
    tap.main()
