"""Bursts of connections, which must cost the leader neither its heartbeats nor its clients."""

import contextlib
import resource
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import redis

from harness.address import Address
from harness.cluster import Cluster
from harness.credentials import write_certificate, write_secret
from harness.sandbox import Sandbox
from harness.waiting import PATIENCE_S, wait_for


def client_hello() -> bytes:
    """It asks for a dear key exchange, so that a few hundred are a second's work."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_ecdh_curve("secp384r1")
    sent = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname="localhost").do_handshake()
    return sent.read()


def burst(address: Address, count: int, connects_first: bool) -> float:
    """Returns how many seconds it took until each hello was answered or turned down."""
    hello = client_hello()
    began = time.monotonic()
    with contextlib.ExitStack() as stack:
        crowd = []
        for _ in range(count):
            crowd.append(stack.enter_context(socket.create_connection(address, PATIENCE_S)))
            if not connects_first:
                with contextlib.suppress(ConnectionError):
                    crowd[-1].sendall(hello)
        for each in crowd if connects_first else []:
            each.sendall(hello)
        for each in crowd:
            with contextlib.suppress(ConnectionError):
                each.recv(1)
    return time.monotonic() - began


def test_a_burst_of_handshakes_stops_neither_heartbeats_nor_writes(sandbox: Sandbox) -> None:
    certificate = write_certificate(sandbox.directory)
    cluster = Cluster(sandbox, certificate)
    clients: dict[str, Any] = {}
    for node in cluster.nodes:
        node.spawn()
    for node in cluster.nodes:
        wait_for(f"{node} to serve", lambda: "ready" in node.process.output())
        clients[node.name] = sandbox.resources.enter_context(redis.Redis(
            *node.address, ssl=True, ssl_ca_certs=str(certificate["--tls-cert-file"])))
    before = clients["a"].info("raft")
    leader = next(node for node in cluster.nodes if node.name == before["raft_leader"])
    client = clients[leader.name]
    client.ping()

    longest_write_s = 0.0
    with ThreadPoolExecutor() as pool:
        handshakes = pool.submit(burst, leader.address, 400, connects_first=True)
        while not handshakes.done():
            began = time.monotonic()
            client.zincrby("board", 1, "ada")
            longest_write_s = max(longest_write_s, time.monotonic() - began)
    assert longest_write_s < handshakes.result() / 2
    assert all(each.info("raft")["raft_term"] == before["raft_term"] for each in clients.values())


def test_a_burst_on_the_peer_port_does_not_depose_the_leader(sandbox: Sandbox) -> None:
    secret = write_secret(sandbox.directory / "secret")
    cluster = Cluster(sandbox, {"--cluster-secret-file": secret}).start()
    leader = cluster.leader()
    term = leader.figure("term")
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    burst(leader.peer_address, 4000, connects_first=False)
    leader.connect().call("ZADD", "board", 1, "ada")
    assert [node.figure("term") for node in cluster.nodes] == [term] * 3
