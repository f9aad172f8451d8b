"""Disks, state machines and processes that are slow or stuck, on nodes that are otherwise alive."""

import contextlib
import time

import pytest

from harness.cluster import Cluster
from harness.metrics import fetch, give_metrics_port, scrape
from harness.node import Node
from harness.preload import HANG_MS, Preload
from harness.released import released_binary
from harness.sandbox import Sandbox
from harness.tools import run_tool
from harness.waiting import wait_for
from harness.writer import Writer

HAND_OVER_S = 2


def await_hand_over(cluster: Cluster, leader: Node) -> Node:
    started = time.monotonic()
    successor = cluster.leader(cluster.others(leader))
    assert time.monotonic() - started < HAND_OVER_S
    return successor


def status_lines(sandbox: Sandbox, asked: Node) -> list[str]:
    return run_tool(sandbox, "status", asked.address, "--timeout", "2s").splitlines()


@pytest.mark.parametrize("sync_ms", [HANG_MS, 400])
def test_a_leader_whose_disk_stalls_hands_over_and_says_why(sandbox: Sandbox, sync_ms: int) -> None:
    cluster = Cluster(sandbox, {"--zone": "eu"})
    preloads = {node: Preload(node) for node in cluster.nodes}
    ports = {node: give_metrics_port(sandbox, node) for node in cluster.nodes}
    leader = cluster.start().leader()
    follower = cluster.others(leader)[0]

    with preloads[leader].delaying("sync", sync_ms):
        with Writer(follower.address, "board") as writer:
            successor = await_hand_over(cluster, leader)
            writer.wait_for_more()
        assert not writer.errors
        assert "handing the leadership over, since this node's disk" in leader.process.output()
        assert fetch(ports[leader], "/readyz") == (503, "its disk is stalled\n")
        assert fetch(ports[leader], "/healthz")[0] == 200
        assert [scrape(ports[node])["rankd_stalled"] for node in (leader, successor)] == [1, 0]
        assert f"{leader.name}: its disk is stuck, or far slower than a majority's" in status_lines(
            sandbox, follower)
        for service in "rankd", "rankd-eu":
            wait_for("the stalled node to send clients elsewhere", lambda: leader.connect().call(
                "SENTINEL", "GET-MASTER-ADDR-BY-NAME", service) in [
                    [node.address.host, str(node.address.port)] for node in cluster.others(leader)])
        assert cluster.leader() is successor

    wait_for("it to be ready again", lambda: fetch(ports[leader], "/readyz")[0] == 200)
    writer.check(leader.connect())
    cluster.check_digests_agree()


def test_a_leader_whose_state_machine_is_stuck_hands_over(sandbox: Sandbox) -> None:
    cluster = Cluster(sandbox)
    preloads = {node: Preload(node) for node in cluster.nodes}
    leader = cluster.start().leader()
    follower = cluster.others(leader)[0]

    with preloads[leader].delaying("usage"):
        leader.connect().send(("INFO", "memory"))
        with Writer(follower.address, "board") as writer:
            await_hand_over(cluster, leader)
            writer.wait_for_more()
        assert not writer.errors
        assert "since this node's state machine is stalled" in leader.process.output()
        wait_for("the others to hear of it", lambda: all(
            "stalled=" in node.info()[f"member{cluster.nodes.index(leader)}"]
            for node in cluster.others(leader)))
        assert any(line.startswith(f"{leader.name}: its state machine is stuck")
                   for line in status_lines(sandbox, follower))
    cluster.check_digests_agree()


def test_a_leader_that_is_starved_hands_over_and_says_why(sandbox: Sandbox) -> None:
    cluster = Cluster(sandbox)
    ports = {node: give_metrics_port(sandbox, node) for node in cluster.nodes}
    leader = cluster.start().leader()

    def is_stalled_after_a_pause() -> bool:
        leader.process.freeze()
        time.sleep(0.24)  # too short for an election
        leader.process.thaw()
        return "this node's process is stalled" in leader.process.output() and fetch(
            ports[leader], "/readyz") == (503, "its process is stalled\n")

    with Writer(cluster.others(leader)[0].address, "board") as writer:
        wait_for("the leader to notice", is_stalled_after_a_pause)
        await_hand_over(cluster, leader)
        writer.wait_for_more()
    wait_for("it to be ready again", lambda: fetch(ports[leader], "/readyz")[0] == 200)
    writer.check(leader.connect())


def test_a_leader_is_elected_and_takes_writes_with_syncs_of_500_ms(sandbox: Sandbox) -> None:
    cluster = Cluster(sandbox)
    preloads = [Preload(node) for node in cluster.nodes]
    leader = cluster.start().leader()
    with contextlib.ExitStack() as stack:
        for preload in preloads:
            stack.enter_context(preload.delaying("sync", 500))
        leader.process.kill()
        successor = cluster.leader(cluster.others(leader))
        term = successor.figure("term")
        for node in cluster.others(leader):
            with Writer(node.address, node.name) as writer:
                writer.wait_for_more(1)
        assert successor.connect().call("ZADD", "board", 1, "ann") == 1
        assert successor.figure("term") == term


def test_a_leader_with_a_hung_disk_hands_over_to_the_previous_release(sandbox: Sandbox) -> None:
    cluster = Cluster(sandbox)
    leader, *followers = cluster.nodes
    preload = Preload(leader)
    for node in followers:
        node.binary = released_binary()
    cluster.start()
    wait_for("a transfer", lambda: leader.connect().pipeline(
        [("RAFT", "TRANSFER", leader.name)]) == ["OK"])
    with preload.delaying("sync"), Writer(followers[0].address, "board") as writer:
        await_hand_over(cluster, leader)
        writer.wait_for_more()
    assert not writer.errors
    cluster.check_digests_agree()
