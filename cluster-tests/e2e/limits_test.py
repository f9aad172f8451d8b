"""Past a limit comes a clear refusal, nothing is applied, and other clients are served."""

import socket

import psutil
import pytest

from harness.client import wait_until_serving
from harness.node import Node
from harness.sandbox import Sandbox
from harness.waiting import PATIENCE_S, wait_for
from harness.wire import Wire

MB = 1 << 20


@pytest.fixture
def node(sandbox: Sandbox) -> Node:
    node = Node(sandbox, "a")
    node.flags["--maxmemory-clients"] = "1gb"  # more than one connection may have, on any machine
    wait_until_serving(node.start().address)
    return node


def resident_bytes(node: Node) -> int:
    return int(psutil.Process(node.process.pid).memory_info().rss)


def raw_connection(node: Node) -> socket.socket:
    return socket.create_connection((node.address.host, node.address.port), PATIENCE_S)


def test_a_transaction_that_is_too_large_is_refused_whole(node: Node) -> None:
    client = node.connect()
    adds = [("ZADD", "board", n, f"{n}" * (25 * MB)) for n in range(3)]
    replies = client.pipeline([("MULTI",), *adds, ("EXEC",), ("EXISTS", "board")])
    assert replies[:3] == ["OK", "QUEUED", "QUEUED"]
    assert "at most 2000000 commands and 64 MB" in str(replies[3])
    assert "discarded" in str(replies[4])
    assert replies[5] == 0


def test_a_reply_that_is_too_large_is_an_error_and_the_connection_goes_on(node: Node) -> None:
    client = node.connect()
    client.call("HSET", "player", "photo", "x" * (8 * MB))
    too_large, size = client.pipeline([("HMGET", "player", *["photo"] * 10000), ("HLEN", "player")])
    assert "more than 512 MB" in str(too_large)
    assert size == 1


def test_a_local_command_has_the_same_limit_on_its_reply(node: Node) -> None:
    reply = node.connect().attempt("COMMAND", "DOCS", *["client"] * 600000)
    assert "more than 512 MB" in str(reply)


def test_pops_past_the_limit_on_unread_replies_take_effect_and_say_so(node: Node) -> None:
    node.connect().call("ZADD", "source", 1, "x" * (16 * MB))
    with Wire(node.address) as wire:
        wire.send([["MULTI"], *[["COPY", "source", "copy"], ["ZPOPMIN", "copy"]] * 40, ["EXEC"]])
        replies = [wire.receive() for _ in range(82)][-1].items
    assert {reply.text for reply in replies[::2]} == {"1"}
    assert [reply.kind for reply in replies[1::2]] == ["*"] * 32 + ["-"] * 8
    assert "took effect, but its reply was dropped" in replies[-1].text


def test_dropping_a_large_key_gives_its_memory_back(node: Node) -> None:
    client = node.connect()
    if "asan" in " ".join(area.path for area in psutil.Process(node.process.pid).memory_maps()):
        pytest.skip("ASan has an allocator of its own")
    client.call("ZADD", "source", *(word for n in range(20000) for word in (n, f"{n:0100}")))
    client.pipeline([("COPY", "source", f"copy:{n}") for n in range(100)])
    client.call("COPY", "source", "last", "DB", 1)  # keeps the top of the heap in use
    full = resident_bytes(node)
    client.call("FLUSHDB")
    wait_for("memory to come back", lambda: resident_bytes(node) < full - 150 * MB)


def test_a_client_that_never_reads_holds_bounded_memory_and_is_told(node: Node) -> None:
    other = node.connect()
    other.call("HSET", "player", "photo", "x" * MB)
    read = b"HMGET player photo " + b"y" * 30000 + b"\r\n"
    with raw_connection(node) as greedy:
        for _ in range(6000):
            greedy.sendall(read)
        greedy.sendall(b"DEL player\r\n")
        assert resident_bytes(node) < 1000 * MB
        tail = b""
        while received := greedy.recv(MB):
            tail = (tail + received[-200:])[-200:]
    assert tail.endswith(b"the rest of this pipeline did not take effect\r\n")
    assert other.call("EXISTS", "player") == 1


def test_a_slow_or_malformed_client_affects_only_itself(node: Node) -> None:
    other = node.connect()
    with raw_connection(node) as slow, raw_connection(node) as malformed:
        for byte in b"*2\r\n$4\r\nECHO\r\n$2\r\nhi\r\n":
            slow.sendall(bytes([byte]))
            assert other.call("ZINCRBY", "board", 1, "ann")
        assert slow.recv(100) == b"$2\r\nhi\r\n"
        malformed.sendall(b"*1\r\n$x\r\nDEL board\r\n")
        assert malformed.makefile("rb").read() == b"-ERR Protocol error: invalid bulk length\r\n"
        slow.sendall(b"QUIT\r\nDEL board\r\n")
        assert slow.makefile("rb").read() == b"+OK\r\n"
    assert other.call("EXISTS", "board") == 1
