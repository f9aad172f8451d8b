"""Clusters whose nodes run either binary."""

from collections.abc import Mapping

from harness.client import wait_until_serving
from harness.cluster import Cluster
from harness.node import Node
from harness.released import released_binary
from harness.sandbox import Sandbox
from harness.waiting import wait_for

HOLD = "--max-cluster-version"


def set_binary(node: Node, *, old: bool, held: bool = False) -> Node:
    node.binary = released_binary() if old else None
    node.flags.pop(HOLD, None)
    if held:
        node.flags[HOLD] = 1
    return node


def restart(node: Node, *, old: bool, held: bool = False) -> None:
    assert node.process.terminate() == 0
    wait_until_serving(set_binary(node, old=old, held=held).start().address)


def start_cluster(sandbox: Sandbox, old: str, flags: Mapping[str, object] | None = None) -> Cluster:
    """Voters a, b and c, of which those named in `old` run the release."""
    nodes = [set_binary(Node(sandbox, name), old=name in old) for name in "abc"]
    return Cluster(sandbox, flags, nodes=nodes).start()


def joiner(sandbox: Sandbox, cluster: Cluster, *, old: bool) -> Node:
    node = set_binary(Node(sandbox, "d"), old=old)
    node.flags |= {"--join": cluster.leader().peer_address, "--role": "replica"}
    return node


def add_old_replica(sandbox: Sandbox, cluster: Cluster) -> Node:
    cluster.nodes.append(joiner(sandbox, cluster, old=True).start())
    cluster.wait_until_serving()
    return cluster.nodes[-1]


def make_leader(node: Node) -> None:
    client = node.connect()
    wait_for(f"{node} to lead", lambda: bool(client.attempt("RAFT", "TRANSFER", node.name) == "OK"))


def versions(*nodes: Node) -> set[int]:
    """The release does not say, and is at 1."""
    return {int(node.info().get("cluster_version", 1)) for node in nodes}


def wait_for_rise(*nodes: Node) -> None:
    wait_for("cluster version 2", lambda: versions(*nodes) == {2})
