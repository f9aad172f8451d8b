"""Nodes change binary one at a time, under load, and no write is lost or doubled."""

import json
from itertools import permutations

import pytest

from e2e.upgrades.load import Load
from e2e.upgrades.mixed import (add_old_replica, make_leader, restart, start_cluster, versions,
                                wait_for_rise)
from harness.cluster import Cluster
from harness.node import Node
from harness.sandbox import Sandbox
from harness.tools import run_tool

ROLES = ["leader", "follower", "follower", "replica"]
EVERY_ORDER = sorted({" ".join(order) for order in permutations(ROLES)})


def check_every_node(cluster: Cluster, load: Load) -> None:
    cluster.check_digests_agree()
    for node in cluster.nodes:
        load.check_data(node.connect())


def blockers(sandbox: Sandbox, node: Node) -> str:
    status = json.loads(run_tool(sandbox, "status", node.address, "--json"))
    why = status["cluster_version_blockers"]
    assert why in run_tool(sandbox, "status", node.address)
    return str(why)


@pytest.mark.parametrize("order", [*EVERY_ORDER, "leader leader replica leader"])
def test_a_rolling_upgrade(sandbox: Sandbox, order: str) -> None:
    """Each word is the role that a node has when its turn comes."""
    cluster = start_cluster(sandbox, old="abc")
    voters = list(cluster.nodes)
    replica = add_old_replica(sandbox, cluster)
    waiting = iter(voters)
    with Load(cluster.nodes) as load:
        for role in order.split():
            node = replica if role == "replica" else next(waiting)
            if role == "leader":
                make_leader(node)
            elif cluster.leader() is node:
                make_leader(voters[voters.index(node) - 1])
            load.check_version(1)
            assert versions(*cluster.nodes) == {1}
            with load.outage(node):
                restart(node, old=False)
        wait_for_rise(*cluster.nodes)
        load.check_version(2)
    check_every_node(cluster, load)

    # Now the entries of both versions are replayed by a binary that knows both.
    for node in cluster.nodes:
        node.process.kill()
    check_every_node(cluster.start(), load)


def test_a_cluster_that_the_setting_holds_back_can_be_rolled_back(sandbox: Sandbox) -> None:
    cluster = start_cluster(sandbox, old="abc")
    a, b, c = cluster.nodes
    with Load(cluster.nodes) as load:
        for node in a, b, c:
            with load.outage(node):
                restart(node, old=False, held=node is a)
        make_leader(b)
        load.check_version(1)
        assert blockers(sandbox, c) == "a is held back by --max-cluster-version"
        b.connect().call("RAFT", "SNAPSHOT")  # the others go back with only their logs
        for node in b, c, a:
            with load.outage(node):
                restart(node, old=True)
            load.check_version(1)
    check_every_node(cluster, load)


def test_a_member_that_is_down_holds_the_version_back_whatever_it_ran(sandbox: Sandbox) -> None:
    cluster = start_cluster(sandbox, old="abc")
    voters = list(cluster.nodes)
    replica = add_old_replica(sandbox, cluster)
    with Load(voters) as load:
        restart(replica, old=False)
        for node in voters:
            if node is voters[-1]:
                make_leader(voters[0])  # which has heard that the replica is upgraded
                replica.process.kill()
            with load.outage(node):
                restart(node, old=False)
        load.check_version(1)
        assert blockers(sandbox, voters[0]) == "d is down"
        for node in voters:
            with load.outage(node):
                restart(node, old=True)
        load.check_version(1)
    replica.start()
    check_every_node(cluster, load)
