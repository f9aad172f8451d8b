"""The HTTP port has a thread of its own, which neither clients nor long commands hold up."""

import contextlib
import os
import select
import socket
import time

import pytest

from harness.address import Address
from harness.client import wait_until_serving
from harness.metrics import fetch, give_metrics_port
from harness.node import Node
from harness.sandbox import Sandbox
from harness.waiting import PATIENCE_S, wait_for

EXCHANGE_LIMIT_S = 5


@pytest.fixture
def node(sandbox: Sandbox) -> Node:
    return Node(sandbox, "a")


@pytest.fixture
def port(sandbox: Sandbox, node: Node) -> Address:
    address = give_metrics_port(sandbox, node)
    wait_until_serving(node.start().address)
    return address


def send(sandbox: Sandbox, port: Address, request: bytes) -> socket.socket:
    connection = sandbox.resources.enter_context(socket.create_connection(port, PATIENCE_S))
    connection.sendall(request)
    return connection


def has_news(connection: socket.socket, within_s: float) -> bool:
    return bool(select.select([connection], [], [], within_s)[0])


def test_the_liveness_probe_answers_during_a_long_command(sandbox: Sandbox, node: Node,
                                                          port: Address) -> None:
    node.connect().send(*[("EVAL", "while true do end", 0)] * 100)
    busy = (503, "busy with a long command\n")
    wait_for("the command to run", lambda: fetch(port, "/readyz") == busy)

    scrapes = [send(sandbox, port, b"GET /metrics HTTP/1.0\r\n\r\n") for _ in range(40)]
    assert fetch(port, "/healthz") == (200, "alive\n")
    assert not has_news(scrapes[-1], 0)
    assert scrapes[-1].makefile().read().endswith(busy[1])
    node.process.kill()


def test_the_liveness_probe_answers_while_a_node_checks_its_files(node: Node,
                                                                  port: Address) -> None:
    node.connect().call("RAFT", "SNAPSHOT")
    node.process.kill()
    [snapshot] = node.directory.glob("snapshot.*")
    snapshot.unlink()
    os.mkfifo(snapshot)  # opening it never ends

    def is_alive() -> bool:
        with contextlib.suppress(ConnectionRefusedError):
            return fetch(port, "/healthz") == (200, "alive\n")
        return False

    node.spawn()
    wait_for("the probe to pass", is_alive)
    assert fetch(port, "/readyz")[0] == 503
    assert is_alive()
    node.process.kill()


def test_an_idle_node_s_answers_wait_for_no_timer(port: Address) -> None:
    def seconds_to_answer() -> float:
        started = time.monotonic()
        assert fetch(port, "/readyz")[0] == 200
        return time.monotonic() - started

    assert min(seconds_to_answer() for _ in range(50)) < 0.05


def test_a_request_that_never_ends_is_dropped_though_it_is_never_idle(sandbox: Sandbox,
                                                                      port: Address) -> None:
    started = time.monotonic()
    connection = send(sandbox, port, b"GET /")
    with contextlib.suppress(ConnectionError):
        while not has_news(connection, 0.2):
            assert time.monotonic() < started + 2 * EXCHANGE_LIMIT_S
            connection.sendall(b"x")
    assert time.monotonic() > started + EXCHANGE_LIMIT_S - 1


def test_headers_that_come_late_are_bounded_too(sandbox: Sandbox, port: Address) -> None:
    connection = send(sandbox, port, b"GET /healthz HTTP/1.1\r\n")
    assert fetch(port, "/healthz")[0] == 200
    connection.sendall(b"Padding: " + b"x" * 20_000 + b"\r\n\r\n")
    assert connection.recv(100).startswith(b"HTTP/1.1 431")


def test_open_connections_do_not_delay_a_stop(sandbox: Sandbox, node: Node, port: Address) -> None:
    for request in [b"GET /hea", b"GET /metrics HTTP/1.0\r\n\r\n"] * 10:
        send(sandbox, port, request)
    assert fetch(port, "/healthz")[0] == 200
    started = time.monotonic()
    assert node.process.terminate() == 0
    assert time.monotonic() < started + EXCHANGE_LIMIT_S - 1


def test_a_busy_port_stops_the_start(sandbox: Sandbox, port: Address) -> None:
    second = sandbox.spawn("serve", "--listen", sandbox.address(), "--dir", "second",
                           "--metrics-listen", port)
    assert second.wait() != 0
    assert f"cannot listen on {port}: address already in use" in second.output()
