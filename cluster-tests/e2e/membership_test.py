"""Members that join, change roles, move and leave, on real processes."""

import pytest

from harness.client import error_code, wait_until_serving
from harness.cluster import Cluster
from harness.node import Node
from harness.sandbox import Sandbox
from harness.waiting import wait_for
from harness.writer import Writer


def members(node: Node) -> dict[str, dict[str, object]]:
    rows = [dict(zip(row[::2], row[1::2])) for row in node.connect().call("RAFT", "MEMBERS")]
    return {str(row["name"]): row for row in rows}


def roles(node: Node) -> dict[str, object]:
    return {name: row["role"] for name, row in members(node).items()}


def join(sandbox: Sandbox, name: str, contact: Node, role: str = "voter") -> Node:
    node = Node(sandbox, name)
    node.flags.update({"--join": contact.peer_address, "--role": role, "--zone": f"zone-{name}"})
    wait_until_serving(node.start().address)
    wait_for(f"{name} to be a {role}", lambda: roles(node)[name] == role)
    return node


def assert_exits_saying(node: Node, text: str) -> None:
    assert node.process.wait() != 0
    assert text in node.process.output().splitlines()[-1]


def test_one_node_grows_into_five_and_shrinks_back_under_load(sandbox: Sandbox) -> None:
    first = Node(sandbox, "a")
    first.flags.update({"--snapshot-log-size": "32kb", "--segment-size": "16kb"})
    nodes = [first.start()]
    wait_until_serving(first.address)
    with Writer(first.address, "early") as early:
        early.wait_for_more(2000)
        for name in "bcde":
            nodes.append(join(sandbox, name, nodes[-1]))
    Cluster(sandbox, nodes=nodes).check_digests_agree()
    assert "installed a snapshot" in nodes[1].process.output()

    last = nodes.pop()
    with Writer(last.address, "late") as late:
        for node in nodes:
            assert node.connect().call("RAFT", "TRANSFER", node.name) == "OK"
            assert node.connect().call("RAFT", "REMOVE", node.name) == "OK"
            assert_exits_saying(node, "has been removed from the cluster")
            late.wait_for_more(100)
    assert roles(last) == {"e": "voter"}
    for writer in early, late:
        assert not writer.errors
        writer.check(last.connect())


def test_roles_and_leadership_change_through_any_node(sandbox: Sandbox, cluster: Cluster) -> None:
    replica = join(sandbox, "d", cluster.follower(), "replica")
    wait_for("a heartbeat", lambda: members(replica)["d"]["state"] == "follower")
    assert members(replica)["d"] | {"lag": 0} == {
        "name": "d", "role": "replica", "state": "follower", "zone": "zone-d", "lag": 0,
        "client_address": str(replica.address), "peer_address": str(replica.peer_address)}
    client = replica.connect()
    assert client.call("ZINCRBY", "b", 1, "m") == "1"
    assert "d is not a voter" in str(client.attempt("RAFT", "TRANSFER", "d"))
    assert "no member is named 'x'" in str(client.attempt("RAFT", "REMOVE", "x"))

    leader = cluster.leader()
    assert client.call("RAFT", "TRANSFER") == "OK"
    assert replica.info()["leader"] not in ("", leader.name)
    leader = cluster.leader()
    assert client.call("RAFT", "PROMOTE", "d") == "OK"
    assert leader.connect().call("RAFT", "DEMOTE", leader.name) == "OK"
    assert roles(replica) == dict.fromkeys("abcd", "voter") | {leader.name: "replica"}


def test_a_change_that_would_lose_the_majority_is_refused(cluster: Cluster) -> None:
    leader = cluster.leader()
    dead, live = cluster.others(leader)
    dead.process.kill()
    wait_for("the leader to notice", lambda: members(live)[dead.name]["state"] == "unreachable")
    reply = live.connect().attempt("RAFT", "REMOVE", live.name)
    assert "would lose the majority" in str(reply) and dead.name in str(reply)
    assert error_code(reply) not in ("TRYAGAIN", "TIMEOUT")
    assert len(members(leader)) == 3


def test_one_command_brings_a_wiped_node_back_without_the_wait(cluster: Cluster) -> None:
    node = cluster.leader()
    other = cluster.others(node)[0]
    other.connect().call("ZADD", "b", 1, "m")
    node.process.kill()
    node.wipe()
    node.start()
    assert other.connect().call("RAFT", "REMOVE", node.name) == "OK"
    wait_for("its vote", lambda: roles(other).get(node.name) == "voter")
    cluster.check_digests_agree()


def test_every_member_can_move(sandbox: Sandbox, cluster: Cluster) -> None:
    for node in cluster.nodes:
        assert node.process.terminate() == 0
        node.address, node.peer_address = sandbox.address(), sandbox.address()
        node.flags.update({"--listen": node.address, "--peer-listen": node.peer_address})
        wait_until_serving(node.start().address)
        wait_for("the new address",
                 lambda: members(node)[node.name]["peer_address"] == str(node.peer_address))
    for node in cluster.nodes:
        node.process.kill()
    cluster.start()


@pytest.mark.parametrize("flags, message", [
    ({"--join": "127.0.0.1:1", "--cluster": "a=127.0.0.1:2"}, "give only one"),
    ({"--role": "leader"}, "not one of voter|replica"),
    ({"--zone": "two words"}, "a zone's name"),
    ({"--role": "replica"}, "needs a voter"),
])
def test_flags_that_make_no_member_are_refused(sandbox: Sandbox, flags: dict[str, str],
                                               message: str) -> None:
    node = Node(sandbox, "a")
    node.flags.update(flags)
    node.spawn()
    assert_exits_saying(node, message)
