"""Whatever clients ask for, a node holds little more for them than maxmemory-clients."""

import contextlib
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.client import wait_until_serving
from harness.node import Node
from harness.sandbox import Sandbox
from harness.waiting import PATIENCE_S, wait_for
from harness.wire import Words, encode

MB = 1 << 20
LIMIT = 128 * MB
SLACK = 48 * MB
MEMBERS = 1_000_000
CLIENTS = 60
WHOLE_BOARD = ["ZRANGE", "board", "0", "-1", "WITHSCORES"]
END = b"$3\r\nend\r\n"


@pytest.fixture
def node(sandbox: Sandbox) -> Node:
    node = Node(sandbox, "a")
    node.flags["--maxmemory-clients"] = "128mb"
    wait_until_serving(node.start().address)
    return node


def fill_board(node: Node) -> None:
    script = "for n = ARGV[1], ARGV[1] + 9999 do redis.call('ZADD', 'board', n, 'player:'..n) end"
    client = node.connect()
    for first in range(0, MEMBERS, 10_000):
        client.call("EVAL", script, 0, first)


@contextlib.contextmanager
def within_the_limit(node: Node) -> Iterator[None]:
    before = node.process.resident_bytes()
    node.process.cap_memory(2 * LIMIT + SLACK)  # a buffer maps up to twice what it holds
    yield
    assert node.connect().call("PING") == "PONG"
    growth = node.process.peak_resident_bytes() - before
    assert growth < LIMIT + SLACK or node.process.is_sanitized(), f"grew by {growth // MB} MB"


def reply_size(node: Node, commands: list[Words]) -> int:
    with socket.create_connection(node.address, 10 * PATIENCE_S) as connection:
        connection.sendall(encode([*commands, ["ECHO", "end"]]))
        size, tail = 0, b""
        while not tail.endswith(END):
            assert (received := connection.recv(MB)), "the connection was closed"
            size, tail = size + len(received), tail[-len(END):] + received[-len(END):]
    return size


@pytest.mark.parametrize("commands, clients", [
    ([WHOLE_BOARD], CLIENTS),
    ([["MULTI"], ["ZCARD", "board"], WHOLE_BOARD, ["EXEC"]], 12),
    ([["DEL", "absent"], WHOLE_BOARD], 12),
    ([["ZSCAN", "board", "0", "COUNT", str(2 * MEMBERS)]], 8),
], ids=["plain", "transaction", "behind-a-write", "scan"])
def test_clients_that_read_a_whole_board_take_turns(node: Node, commands: list[Words],
                                                    clients: int) -> None:
    fill_board(node)
    with within_the_limit(node), ThreadPoolExecutor(clients) as pool:
        sizes = set(pool.map(lambda _: reply_size(node, commands), range(clients)))
    assert len(sizes) == 1 and sizes.pop() > 30 * MEMBERS


def test_clients_that_never_read_make_way_for_one_that_does(sandbox: Sandbox, node: Node) -> None:
    fill_board(node)
    with within_the_limit(node):
        for _ in range(5):
            idle = sandbox.resources.enter_context(socket.create_connection(node.address))
            idle.sendall(encode([WHOLE_BOARD]))
        assert node.connect().call("ZCARD", "board") == MEMBERS
        assert reply_size(node, [WHOLE_BOARD]) > 30 * MEMBERS
    assert int(node.connect().info("stats")["evicted_clients"]) > 0


HOARDS = {
    "input": lambda: b"*2\r\n$4\r\nECHO\r\n$60000000\r\n" + bytes(20 * MB),
    "arguments": lambda: encode([["EXISTS", *[""] * 1_000_000]] * 2),
    "transactions": lambda: b"MULTI\r\n" + b"ZRANGE board 0 -1\r\n" * 150_000,
    "watches": lambda: encode([["WATCH", *["k" * 1000] * 1000]] * 15),
    "waiters": lambda: encode([["BZPOPMIN", *map(str, range(400_000)), "0"]]),
    "pops": lambda: encode([["MULTI"], *[["COPY", "large", "copy"], ["ZPOPMIN", "copy"]] * 20,
                            ["EXEC"]]),
}


@pytest.mark.parametrize("kind", HOARDS)
def test_every_kind_of_buffer_counts(sandbox: Sandbox, node: Node, kind: str) -> None:
    observer = node.connect()
    observer.call("ZADD", "large", 1, "x" * MB)
    request = HOARDS[kind]()

    def hoard(connection: socket.socket) -> None:
        with contextlib.suppress(ConnectionError):
            connection.sendall(request)

    def is_idle() -> bool:
        before = int(observer.info("stats")["total_commands_processed"])
        observer.call("BZPOPMIN", "absent", 0.2)
        return int(observer.info("stats")["total_commands_processed"]) == before + 2

    with within_the_limit(node), ThreadPoolExecutor(24) as pool:
        list(pool.map(hoard, [
            sandbox.resources.enter_context(socket.create_connection(node.address, PATIENCE_S))
            for _ in range(24)]))
        wait_for("the node to take it all", is_idle)
