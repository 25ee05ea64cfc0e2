# SPDX-License-Identifier: BSD-3-Clause
"""A network and mounts of a test's own."""

import ctypes
import socket
from pathlib import Path

from commands import output

CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000
AF_XDP = 44


def isolate(case):
    """Moves this process to new network and mount namespaces, or skips the test."""
    if ctypes.CDLL(None).unshare(CLONE_NEWNET | CLONE_NEWNS) != 0:
        case.skipTest("this needs root, for namespaces")
    output("mount", "--make-rprivate", "/")


def enter(case):
    """The same, with a silent veth pair named `port` and `peer` that AF_XDP can use."""
    case.need_programs("ip")
    try:
        socket.socket(AF_XDP, socket.SOCK_RAW).close()
    except OSError as error:
        case.skipTest(f"this needs AF_XDP sockets: {error}")
    isolate(case)
    output("mount", "-t", "bpf", "none", "/sys/fs/bpf")
    for setting in Path("/proc/sys/net").glob("ipv6/conf/default/disable_ipv6"):
        setting.write_text("1")
    output("ip", "link", "add", "port", "type", "veth", "peer", "name", "peer")
    for name in "port", "peer":
        output("ip", "link", "set", name, "up")
