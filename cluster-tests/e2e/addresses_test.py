"""Slow name lookups, nodes that move, and addresses that are wrong."""

import json

import psutil

from harness.address import LOOPBACK
from harness.client import wait_until_serving
from harness.cluster import Cluster
from harness.node import Node
from harness.preload import HANG_MS, Preload
from harness.released import released_binary
from harness.sandbox import Sandbox
from harness.tools import run_tool
from harness.waiting import wait_for


def name_the_peers(cluster: Cluster) -> list[Preload]:
    preloads = [Preload(node) for node in cluster.nodes]
    founders = ",".join(f"{n.name}={n.name}.test:{n.peer_address.port}" for n in cluster.nodes)
    for node, preload in zip(cluster.nodes, preloads):
        node.flags["--cluster"] = founders
        for peer in cluster.nodes:
            preload.resolve(f"{peer.name}.test", LOOPBACK)
    return preloads


def found_as_the_readme_does(sandbox: Sandbox) -> Cluster:
    cluster = Cluster(sandbox)
    for node in cluster.nodes:
        del node.flags["--peer-listen"]
    return cluster


def wait_for_line(node: Node, text: str) -> None:
    wait_for(f"{node} to log '{text}'", lambda: text in node.process.output())


def wait_until_listed(node: Node) -> None:
    listing = f"peer_address={node.peer_address},"
    wait_for(f"the address of {node}", lambda: any(listing in v for v in node.info().values()))


def troubles(sandbox: Sandbox, node: Node) -> dict[str, tuple[str, str]]:
    members = json.loads(run_tool(sandbox, "status", "--json", node.address))["members"]
    return {m["name"]: (m["health"], m["trouble"]) for m in members if m["health"] != "ok"}


def test_peers_link_despite_slow_lookups_and_again_without_any(sandbox: Sandbox) -> None:
    cluster = Cluster(sandbox)
    preloads = name_the_peers(cluster)
    a, b, c = cluster.nodes
    for preload in preloads:
        preload.set("lookup", 2000)
    cluster.start()
    wait_for_line(a, f"cannot reach b at b.test:{b.peer_address.port}: the lookup of its name")

    for preload in preloads:
        preload.set("lookup", HANG_MS)
    c.process.kill()
    wait_until_serving(c.start().address)  # which only the others' last good address can do
    c.connect().call("ZADD", "board", 1, "ada")
    for node in cluster.nodes:
        assert node.process.terminate() == 0


def test_hung_lookups_leave_the_job_threads_free(sandbox: Sandbox) -> None:
    cluster = Cluster(sandbox)
    preloads = name_the_peers(cluster)
    node = cluster.nodes[0]
    cluster.start()
    assert node.process.terminate() == 0
    node.environment["UV_THREADPOOL_SIZE"] = "1"
    preloads[0].set("lookup", HANG_MS)
    wait_until_serving(node.start().address)
    client = node.connect()
    client.call("ZADD", "board", 1, "ada")
    client.call("RAFT", "SNAPSHOT")
    assert psutil.Process(node.process.pid).num_threads() < 10


def test_sigterm_ends_a_start_that_waits_for_its_own_name(sandbox: Sandbox) -> None:
    cluster = found_as_the_readme_does(sandbox)
    name_the_peers(cluster)[0].set("lookup", HANG_MS)
    process = cluster.nodes[0].spawn()
    wait_for("the client port", psutil.Process(process.pid).connections)
    assert process.terminate() == 0


def test_the_readmes_cluster_moves_one_node_at_a_time(sandbox: Sandbox) -> None:
    cluster = found_as_the_readme_does(sandbox).start()
    for node in cluster.nodes:
        assert node.process.terminate() == 0
        node.flags["--peer-listen"] = node.peer_address = sandbox.address()
        wait_until_listed(node.start())
    for node in cluster.nodes:
        node.process.kill()
    cluster.start()
    assert not troubles(sandbox, cluster.nodes[0])


def test_all_addresses_change_at_once(sandbox: Sandbox) -> None:
    cluster = found_as_the_readme_does(sandbox)
    a, b, c = cluster.nodes
    for node in cluster.nodes:
        node.binary = released_binary()
    cluster.start()
    a.connect().call("ZADD", "board", 1, "ada")
    for node in cluster.nodes:
        node.process.kill()
        node.binary, node.peer_address = None, sandbox.address()
    for node in cluster.nodes:
        node.flags["--cluster"] = ",".join(f"{n.name}={n.peer_address}" for n in cluster.nodes)
    wait_for_line(a.start(), f"cannot reach b at {b.peer_address}: connection refused")
    for node in b.start(), c.start(), a:
        wait_until_listed(node)
    wait_until_serving(c.address)
    assert c.connect().scores("board") == {"ada": 1}


def test_status_names_a_wrong_address_even_of_the_released_binary(sandbox: Sandbox) -> None:
    cluster = found_as_the_readme_does(sandbox)
    a, _, c = cluster.nodes
    c.binary = released_binary()  # which takes its old address for a proxy's
    cluster.start()
    assert not troubles(sandbox, a)
    assert c.process.terminate() == 0
    c.flags["--peer-listen"] = new_address = sandbox.address()
    wait_until_serving(c.start().address)
    wait_for_line(a, f"c is up, but cannot be reached at its listed address {c.peer_address}")
    wait_for("a to report it", lambda: a.info()["wrong_addresses"])
    assert troubles(sandbox, c) == {
        "c": ("wrong-address", f"a cannot reach it at its listed peer address {c.peer_address}")}

    assert c.process.terminate() == 0
    c.flags["--peer-advertise"] = c.peer_address = new_address
    wait_until_listed(c.start())
    wait_for("the status to be ok", lambda: not troubles(sandbox, a))
