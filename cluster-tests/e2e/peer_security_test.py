"""Links between nodes that have a cluster secret."""

import contextlib
import os
import re
import socket
import socketserver
import ssl
import threading
from pathlib import Path

import pytest

from harness.address import Address
from harness.client import wait_until_serving
from harness.cluster import Cluster
from harness.credentials import write_certificate, write_secret
from harness.node import Node
from harness.sandbox import Sandbox
from harness.waiting import PATIENCE_S, wait_for

FLAG = "--cluster-secret-file"
MEMBER = "a member that the wire must not show"


@pytest.fixture
def secret(sandbox: Sandbox) -> Path:
    return write_secret(sandbox.directory / "secret")


def serve(sandbox: Sandbox, handler: type[socketserver.BaseRequestHandler]) -> Address:
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    sandbox.resources.callback(server.server_close)
    sandbox.resources.callback(server.shutdown)
    return Address(*server.server_address)


def tap(sandbox: Sandbox, target: Address, streams: list[bytearray]) -> Address:
    """A proxy that records what passes in each direction."""
    def pump(source: socket.socket, sink: socket.socket) -> None:
        streams.append(stream := bytearray())
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                stream += data
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    class Tap(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with contextlib.suppress(OSError), socket.create_connection(target) as far:
                threading.Thread(target=pump, args=(far, self.request), daemon=True).start()
                pump(self.request, far)

    return serve(sandbox, Tap)


@pytest.mark.parametrize("has_secret", [True, False])
def test_a_proxy_sees_members_only_without_a_secret(
        sandbox: Sandbox, secret: Path, has_secret: bool) -> None:
    streams: list[bytearray] = []
    nodes = [Node(sandbox, name) for name in "abc"]
    founders = ",".join(f"{n.name}={tap(sandbox, n.peer_address, streams)}" for n in nodes)
    flags = {"--cluster": founders} | ({FLAG: secret} if has_secret else {})
    cluster = Cluster(sandbox, flags, nodes=nodes).start()
    cluster.follower().connect().call("ZADD", "board", 1, MEMBER)
    assert all(node.connect().scores("board") == {MEMBER: 1} for node in nodes)
    assert any(MEMBER.encode() in stream for stream in streams) != has_secret
    assert not any(secret.read_bytes() in stream for stream in streams)


def test_a_node_joins_by_a_large_snapshot_with_the_secret_as_windows_saves_it(
        sandbox: Sandbox, secret: Path) -> None:
    first = Node(sandbox, "a")
    first.flags.update({FLAG: secret, "--snapshot-log-size": "32kb", "--segment-size": "16kb"})
    wait_until_serving(first.start().address)
    client = first.connect()
    for score in range(24):
        client.call("ZADD", "board", score, os.urandom(1 << 18).hex())
    client.call("RAFT", "SNAPSHOT")

    copy = sandbox.directory / "copy"
    copy.write_text(secret.read_text() + "\r\n", encoding="utf-8-sig")
    second = Node(sandbox, "b")
    second.flags.update({FLAG: copy, "--join": first.peer_address, "--request-timeout": "20s"})
    wait_until_serving(second.start().address)
    assert second.connect().call("ZADD", "board", 0, "x" * (8 << 20)) == 1
    Cluster(sandbox, nodes=[first, second]).check_digests_agree()
    assert "installed a snapshot" in second.process.output()


@pytest.mark.parametrize("has_another", [True, False])
def test_a_wrong_or_missing_secret_is_told_once_on_each_side(
        sandbox: Sandbox, secret: Path, has_another: bool) -> None:
    cluster = Cluster(sandbox, {FLAG: secret}, nodes=[Node(sandbox, name) for name in "ab"])
    right, wrong = cluster.nodes
    reasons = {right: "it has no cluster secret", wrong: "this node has none"}
    del wrong.flags[FLAG]
    if has_another:
        wrong.flags[FLAG] = write_secret(sandbox.directory / "another")
        reasons = dict.fromkeys(reasons, "it has another cluster secret")
    for node in cluster.nodes:
        node.start()
    assert "TRYAGAIN" in str(right.connect().attempt("ZADD", "board", 1, "ada"))

    for node, reason in reasons.items():
        for side in ("refused a peer from", "cannot link to the peer at"):
            lines = wait_for(side, lambda: re.findall(f"{side} 127.*", node.process.output()))
            assert len(lines) == 1 and reason in lines[0]
        assert secret.read_text() not in node.process.output()


def test_a_certificate_is_no_substitute_for_the_secret(sandbox: Sandbox, secret: Path) -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*write_certificate(sandbox.directory).values())
    outcomes: list[str] = []

    class Impostor(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            try:
                context.wrap_socket(self.request, server_side=True).close()
                outcomes.append("accepted")
            except OSError as error:
                outcomes.append(str(error))

    node = Node(sandbox, "a")
    node.flags.update({FLAG: secret, "--join": serve(sandbox, Impostor)})
    node.start()
    assert "unknown ca" in wait_for("a handshake", lambda: outcomes)[0]
    with pytest.raises(ssl.SSLError, match="alert"):
        ssl.get_server_certificate(node.peer_address)


def test_silent_connections_neither_keep_a_peer_out_nor_stay(
        sandbox: Sandbox, secret: Path) -> None:
    first, second = Node(sandbox, "a"), Node(sandbox, "b")
    first.flags[FLAG] = secret
    second.flags.update({FLAG: secret, "--join": first.peer_address})
    wait_until_serving(first.start().address)
    crowd: list[socket.socket] = []

    def add_to_crowd_and_look() -> bool:
        crowd.extend(socket.create_connection(first.peer_address, PATIENCE_S) for _ in range(100))
        while len(crowd) > 600:
            crowd.pop(0).close()
        return bool(second.info()["leader"])

    second.start().process.freeze()
    crowd.extend(socket.create_connection(first.peer_address, PATIENCE_S) for _ in range(600))
    second.process.thaw()
    wait_for("the second node to join", add_to_crowd_and_look)
    for silent in crowd:
        with silent:
            assert silent.recv(1) == b""


def test_a_burst_of_unfinished_handshakes_takes_bounded_memory(
        sandbox: Sandbox, secret: Path) -> None:
    node = Node(sandbox, "a")
    node.flags[FLAG] = secret
    wait_until_serving(node.start().address)
    before = node.process.resident_bytes()
    node.process.freeze()
    crowd = [socket.create_connection(node.peer_address, PATIENCE_S) for _ in range(800)]
    for each in crowd:
        sandbox.resources.enter_context(each)
        each.sendall(b"\x16\x03\x01\x40\x00\x01\x00\x3f\xfc" + bytes(16000))
    node.process.thaw()
    assert crowd[-1].recv(1) == b""
    assert node.process.is_sanitized() or node.process.resident_bytes() - before < 10 << 20


def test_the_secret_can_be_changed_one_node_at_a_time(sandbox: Sandbox, secret: Path) -> None:
    cluster = Cluster(sandbox, {FLAG: secret}).start()
    cluster.nodes[0].connect().call("ZADD", "board", 1, "ada")
    write_secret(secret)
    a, b, c = cluster.nodes
    for restarted, in_the_majority in ((a, c), (b, a), (c, c)):
        assert restarted.process.terminate() == 0
        restarted.start()
        wait_until_serving(in_the_majority.address)
        assert in_the_majority.connect().scores("board") == {"ada": 1}
