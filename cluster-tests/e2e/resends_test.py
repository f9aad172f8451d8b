"""An error does not make a client that resends apply a write twice, nor a cursor skip."""

import socket
import time
from collections.abc import Sequence
from typing import Any

from harness.client import Client, Command, error_code, wait_until_serving
from harness.cluster import Cluster
from harness.node import Node
from harness.sandbox import Sandbox
from harness.waiting import PATIENCE_S

QUIET_S = 0.1
TIMEOUT_S = 0.5
FLAGS = {"--request-timeout": "500ms"}
REFUSED = b"RAFT WAIT 1000000 0\r\n"


def pipeline_as_go_redis(client: Client, commands: Sequence[Command]) -> list[Any]:
    """It judges a pipeline by its first reply, and sends all of it up to three more times."""
    for _ in range(4):
        replies = client.pipeline(commands)
        if error_code(replies[0]) not in ("TRYAGAIN", "LOADING"):
            break
    return replies


def test_a_read_ahead_of_a_write_in_doubt_brings_no_resend(sandbox: Sandbox) -> None:
    cluster = Cluster(sandbox, FLAGS).start()
    leader = cluster.leader()
    client = leader.connect()
    for node in cluster.others(leader):
        node.process.freeze()
    replies = pipeline_as_go_redis(client, [("ZREVRANK", "b", "ann"), ("ZINCRBY", "b", 50, "ann")])
    assert [error_code(reply) for reply in replies] == ["TIMEOUT", "TIMEOUT"]
    reads = leader.connect().pipeline([("ZREVRANK", "b", "ann"), ("ZCARD", "b")])
    assert [error_code(reply) for reply in reads] == ["TRYAGAIN", "TRYAGAIN"]

    for node in cluster.others(leader):
        node.process.thaw()
    assert client.insist("ZSCORE", "b", "ann") in (None, "50")


def test_tryagain_waits_for_the_rest_of_a_pipeline(sandbox: Sandbox) -> None:
    node = Node(sandbox, "a")
    node.flags.update(FLAGS)
    wait_until_serving(node.start().address)
    with socket.create_connection(node.address, PATIENCE_S) as connection:
        replies = connection.makefile("rb")
        for request, code, least_s in [(REFUSED, b"-TRYAGAIN ", QUIET_S),
                                       (REFUSED + b"ZINCRBY b", b"-TIMEOUT ", TIMEOUT_S)]:
            started = time.monotonic()
            connection.sendall(request)
            assert replies.readline().startswith(code)
            assert least_s - 0.002 <= time.monotonic() - started < least_s + TIMEOUT_S
        connection.sendall(b" 50 ann\r\n")
        assert replies.readline() + replies.readline() == b"$2\r\n50\r\n"


def test_a_script_that_has_written_cannot_ask_for_a_resend(sandbox: Sandbox) -> None:
    node = Node(sandbox, "a").start()
    wait_until_serving(node.address)
    script = "redis.call('ZINCRBY', 'b', 50, 'ann') return redis.error_reply('TRYAGAIN later')"
    client = node.connect()
    assert error_code(pipeline_as_go_redis(client, [("EVAL", script, 0)])[0]) == "TIMEOUT"
    assert client.call("ZSCORE", "b", "ann") == "50"


def test_a_cursor_is_refused_on_another_node_and_after_a_restart(sandbox: Sandbox) -> None:
    cluster = Cluster(sandbox).start()
    first, second, _ = cluster.nodes
    first.connect().pipeline([("HSET", f"player:{n}", "name", n) for n in range(200)])
    cursor = first.connect().call("SCAN", 0)[0]
    assert 0 < int(cursor) < 2**53
    assert first.connect().call("SCAN", cursor)[1]
    assert "start again" in str(second.connect().attempt("SCAN", cursor))
    first.process.kill()
    wait_until_serving(first.start().address)
    assert "start again" in str(first.connect().attempt("SCAN", cursor))
