# SPDX-License-Identifier: BSD-3-Clause
"""echo_test.py ECHO: hugeslab-echo, through sockets alone."""

import asyncio
import os
import random
import re
import resource
import select
import signal
import socket
import struct
import subprocess
import sys
import time
import unittest
from collections import Counter
from pathlib import Path

import tap
from commands import attempt

ECHO = sys.argv[1]
KIB, MIB = 1 << 10, 1 << 20
PATIENCE = 60
NOISE = random.Random(1).randbytes(17 * MIB)
MAX_FILES = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (MAX_FILES, MAX_FILES))


def message(number, size):
    """Differs from other messages at every offset."""
    start = number * 997 % MIB
    return memoryview(NOISE)[start : start + size]


class Server:
    def __init__(self, *options):
        self.process = subprocess.Popen(
            [ECHO, "--port", "0", *options], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        line = self.process.stdout.readline()
        if not line:
            reason = self.process.communicate()[1]
            if re.search("is forbidden|no io_uring|lacks|Cannot assign|not supported", reason):
                raise unittest.SkipTest(reason.splitlines()[0])
            raise AssertionError(reason)
        host, port, self.pages = re.match(r"listening on (\S+) port (\d+), on (\S+)", line).groups()
        self.address = (host, int(port))
        self.proc = Path("/proc", str(self.process.pid))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def stop(self, how=signal.SIGTERM):
        """Sums the statistics, and checks that no object is live."""
        self.process.send_signal(how)
        output, errors = self.process.communicate(timeout=PATIENCE)
        assert (self.process.returncode, errors) == (0, ""), output + errors
        assert "live_bytes=0 live_buffers=0" in output, output
        totals = Counter(workers=output.count("worker "))
        for name, value in re.findall(r"(\w+)=(\d+)", output):
            totals[name] += int(value)
        return totals

    def sockets(self):
        return len(os.listdir(self.proc / "fd"))

    def faults(self):
        fields = (self.proc / "stat").read_text().rpartition(")")[2].split()
        return int(fields[7]) + int(fields[9])

    def connect(self, narrow=False):
        """A narrow connection has a small window, and keeps the server's send buffer small."""
        client = socket.socket(socket.AF_INET6 if ":" in self.address[0] else socket.AF_INET)
        if narrow:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32 * KIB)
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1400)
        client.settimeout(PATIENCE)
        client.connect(self.address)
        client.setblocking(False)
        return client


def run(*clients):
    async def together():
        await asyncio.wait_for(asyncio.gather(*clients), PATIENCE)

    asyncio.run(together())


async def expect(client, data, pause=0.0):
    done = 0
    while done < len(data):
        await asyncio.sleep(pause)
        part = await asyncio.get_running_loop().sock_recv(client, 256 * KIB)
        assert part, f"closed after {done} of {len(data)} bytes"
        assert part == bytes(data[done : done + len(part)]), f"wrong bytes after {done}"
        done += len(part)


async def send(client, data, half_close=False):
    await asyncio.get_running_loop().sock_sendall(client, data)
    if half_close:
        client.shutdown(socket.SHUT_WR)


async def echo(client, data, pause=0.0, half_close=False):
    await asyncio.gather(send(client, data, half_close), expect(client, data, pause))
    if half_close:
        assert await asyncio.get_running_loop().sock_recv(client, 1) == b""


async def reset(client, data):
    """Goes away with data on its way in both directions."""
    client.send(data)
    await asyncio.get_running_loop().sock_recv(client, 1)
    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    client.close()


def flood(clients, pause=0.3):
    """Sends without reading until the server takes no more. Returns what each has sent."""
    sent = dict.fromkeys(clients, 0)
    while writable := select.select([], clients, [], pause)[1]:
        for client in writable:
            assert sent[client] < 16 * MIB, "the server does not push back"
            sent[client] += client.send(message(client.fileno(), 16 * MIB)[sent[client] :])
    return {client: message(client.fileno(), size) for client, size in sent.items()}


def eventually(condition):
    end = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.01)


class Echo(unittest.TestCase):
    def crowd(self, *options):
        """1,000 connections at once, with messages of 1 B to 1 MiB, in four manners."""
        if MAX_FILES < 1100:
            self.skipTest("this needs 1,100 file descriptors")
        sizes = random.Random(2)

        async def behave(number, client):
            size = {0: 1, 1: MIB}.get(number // 4 % 25) or int(2 ** sizes.uniform(0, 20))
            data = message(number, size)
            with client:
                await echo(client, message(number + 1000, 1 + number))
                if number % 4 == 3:
                    await reset(client, data)
                else:
                    slow = number % 4 == 2
                    await echo(client, data, pause=0.02 * slow, half_close=number % 8 in (1, 2))

        with Server(*options) as server:
            idle = server.sockets()
            clients = [server.connect(narrow=number % 4 >= 2) for number in range(1000)]
            eventually(lambda: server.sockets() == idle + 1000)
            run(*(behave(number, client) for number, client in enumerate(clients)))
            eventually(lambda: server.sockets() == idle)
            totals = server.stop()
        self.assertEqual((totals["connections"], totals["refused"]), (1000, 0))
        self.assertTrue(0 < totals["failed"] <= 250, totals)
        return totals

    def test_a_crowd_with_the_defaults(self):
        self.crowd()

    def test_a_crowd_on_pools_that_run_dry(self):
        totals = self.crowd("--buffers", "3", "--workers", "2")
        self.assertEqual(totals["workers"], 2)
        self.assertGreater(totals["waits"], 0)

    def test_a_crowd_on_a_heap_too_full_for_multishot_receives(self):
        self.crowd("--heap", "128M", "--buffers", "12500")

    def test_clients_that_never_read_starve_nobody_and_lose_nothing(self):
        for buffers in "1", "512":
            with self.subTest(buffers), Server("--buffers", buffers) as server:
                unread = flood([server.connect(narrow=True) for _ in range(20)])
                run(*(echo(server.connect(), message(number, MIB)) for number in range(10)))
                run(*(expect(client, data) for client, data in list(unread.items())[:3]))
                self.assertGreater(server.stop()["parked"], 0)

    def test_clients_that_never_read_cannot_use_up_the_heap(self):
        with Server("--heap", "16M", "--buffers", "128") as server:
            clients = [server.connect(narrow=True) for _ in range(60)]
            run(*(echo(client, b"x") for client in clients))
            # One at a time, each has the whole ring to itself.
            unread = [flood([client], pause=0.02) for client in clients]
            run(*(echo(server.connect(), message(number, MIB)) for number in range(10)))
            run(*(expect(client, data) for one in unread[::10] for client, data in one.items()))
            totals = server.stop()
        self.assertLess(totals["high_water"], 14.5 * MIB)
        self.assertEqual(totals["refused"], 0)

    def test_a_busy_client_does_not_keep_the_only_buffer(self):
        async def overtake(busy, other):
            stream = asyncio.ensure_future(echo(busy, message(0, 16 * MIB)))
            await asyncio.sleep(0.005)
            await echo(other, b"x")
            self.assertFalse(stream.done())
            await stream

        with Server("--buffers", "1") as server:
            run(overtake(server.connect(), server.connect()))
            server.stop()

    def test_a_full_heap_loses_nothing(self):
        with Server("--heap", "2M", "--buffers", "16") as server:
            clients = [server.connect(narrow=True) for _ in range(120)]
            run(*(echo(client, b"x") for client in clients))
            run(*(expect(client, data) for client, data in flood(clients).items()))
            totals = server.stop()
        self.assertGreater(totals["high_water"], 1.35 * MIB)  # most of the rest is metadata
        self.assertEqual(totals["failed"], 0)

    def test_steady_state_takes_no_page_fault(self):
        def traffic(server, first):
            clients = [server.connect(narrow=number % 2) for number in range(first, first + 40)]
            run(*(echo(c, message(n, MIB >> n // 2), half_close=True) for n, c in enumerate(clients)))

        with Server("--workers", "2") as server:
            if server.pages not in ("2M", "1G"):
                self.skipTest("this needs hugetlb pages")
            if re.search("lib[a-z]+san", (server.proc / "maps").read_text()):
                self.skipTest("a sanitizer's own faults would count")
            traffic(server, 0)
            before = server.faults()
            for first in range(5):
                traffic(server, first)
            self.assertEqual(server.faults() - before, 0)
            server.stop()

    def test_running_out_of_descriptors_only_delays_clients(self):
        with Server() as server:
            limit = server.sockets() + 5
            resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (limit, limit))
            clients = [server.connect() for _ in range(20)]
            run(*(echo(client, b"hello", half_close=True) for client in clients))
            self.assertEqual(server.stop()["echoed"], 100)

    def test_a_signal_closes_connections_in_every_state(self):
        with Server("--buffers", "2", "--workers", "3") as server:
            self.assertEqual(server.address[0], "127.0.0.1")
            stalled = flood([server.connect(narrow=True) for _ in range(3)])
            clients = [server.connect() for _ in range(50)]
            run(*(echo(client, b"x") for client in clients))
            for client in clients[25:]:
                client.send(message(0, MIB))
            self.assertEqual(server.stop(signal.SIGINT)["connections"], len(stalled) + 50)
        self.assertEqual(clients[0].recv(1), b"")

    def test_ipv6(self):
        with Server("--address", "::1") as server:
            run(echo(server.connect(), b"hello", half_close=True))
            self.assertEqual(server.stop()["echoed"], 5)

    def refuse(self, arguments, status, words):
        done = attempt(ECHO, *arguments.split())
        self.assertEqual((done.returncode, done.stdout), (status, ""), arguments)
        self.assertIn(words, done.stderr)

    def test_a_port_in_use_is_an_error(self):
        with Server("--workers", "2") as server:
            self.refuse(f"--port {server.address[1]}", 1, "Address already in use")

    def test_bad_arguments(self):
        self.refuse("", 2, "--port is required")
        self.refuse("--port 65536", 2, "from 0 to 65535")
        self.refuse("--port 7x", 2, '"7x"')
        self.refuse("--port 0 --workers 0", 2, "--workers")
        self.refuse("--port 0 --buffers -1", 2, "--buffers")
        self.refuse("--port 0 --heap lots", 2, "not a size")
        self.refuse("--port 0 --heap 1M", 2, "--heap takes at least 2M")
        self.refuse("--port 0 --pages 3M", 2, "kind of page")
        self.refuse("--port 0 --address 1.2.3.4.5", 2, "IP address")
        self.refuse("--port 0 extra", 2, '"extra"')
        self.refuse("--port 0 --heap 4M", 1, "raise --heap")


if __name__ == "__main__":
    tap.main()
