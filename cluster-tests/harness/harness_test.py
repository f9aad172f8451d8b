"""The harness notices what it is there to notice."""

import os
import socket
import time
from pathlib import Path

import pytest

from harness.address import reserve_port
from harness.client import wait_until_serving
from harness.network import PeerNetwork
from harness.node import Node
from harness.preload import Preload
from harness.sandbox import Sandbox
from harness.waiting import PATIENCE_S, wait_for


@pytest.mark.parametrize("script, complaint", [
    ("echo ready; exit 0", "ended by itself"),
    ("trap 'exit 3' TERM; echo ready", "status 3 after SIGTERM"),
    ("trap 'exit 0' TERM; echo '==1==ERROR: LeakSanitizer: ready'", "LeakSanitizer"),
    ("trap 'exit 0' TERM; echo 'a.c:1:2: runtime error: ready'", "runtime error"),
    ("trap 'exit 0' TERM; echo 'a.c:1: f: Assertion ready failed.'", "Assertion ready"),
])
def test_a_process_that_misbehaves_fails_the_test(
        tmp_path: Path, script: str, complaint: str) -> None:
    sandbox = Sandbox(Path("/bin/sh"), tmp_path)
    process = sandbox.spawn("-c", f"{script}; for _ in $(seq 3000); do sleep 0.01; done")
    wait_for("the script", lambda: "ready" in process.output())
    if "TERM" not in script:
        wait_for("its exit", lambda: not process.running())
    with pytest.raises(AssertionError, match=complaint):
        sandbox.close()


def test_a_reserved_port_takes_a_server_but_no_second_reservation(sandbox: Sandbox) -> None:
    address = sandbox.address()
    socket.create_server(address).close()
    with pytest.raises(OSError):
        reserve_port(*address)


@pytest.mark.parametrize("isolated_end", ["target", "dialler"])
def test_an_isolated_link_holds_its_bytes_until_it_heals(
        sandbox: Sandbox, isolated_end: str) -> None:
    proxy, target = sandbox.address(), sandbox.address()
    with PeerNetwork() as network, socket.create_server(target) as server:
        network.forward(proxy, target)
        with socket.create_connection(proxy) as near, server.accept()[0] as far:
            network.isolate(sandbox.address(), os.getppid())
            near.sendall(b"bystander")
            far.settimeout(PATIENCE_S)
            assert far.recv(100) == b"bystander"

            if isolated_end == "target":
                network.isolate(target, os.getppid())
            else:
                network.isolate(sandbox.address(), os.getpid())
            for end in (near, far):
                end.sendall(b"held")
            for end in (near, far):
                end.settimeout(0.1)
                with pytest.raises(TimeoutError):
                    end.recv(100)

            network.heal()
            for end in (near, far):
                end.settimeout(PATIENCE_S)
                assert end.recv(100) == b"held"


def test_the_preload_library_delays_syncs_on_command(sandbox: Sandbox) -> None:
    node = Node(sandbox, "a")
    preload = Preload(node)
    wait_until_serving(node.start().address)
    with preload.delaying("sync", 200):
        started = time.monotonic()
        node.connect().call("ZADD", "board", 1, "ann")
        assert time.monotonic() - started >= 0.2
