"""TIME, and steps of the wall clocks under real processes."""

import time
from collections.abc import Sequence

import pytest

from e2e.upgrades.mixed import make_leader, restart, set_binary, wait_for_rise
from harness.client import Client, wait_until_serving
from harness.clock import ClockedNode
from harness.cluster import Cluster
from harness.node import Node
from harness.sandbox import Sandbox
from harness.tools import run_tool
from harness.waiting import wait_for

HOUR_S = 3600
YEAR_S = 365 * 24 * HOUR_S
LIMITER = ("local t=redis.call('TIME') if redis.call('ZCARD',KEYS[1])>=10 then return 0 end "
           "redis.call('ZADD',KEYS[1],t[1],t[1]..'.'..t[2]) return 1")
SCRIPT_TIME = "return redis.call('TIME')"
STEP_SEEN = "ignoring that unless it lasts"
REWOUND = "ahead of the voters' clocks"


@pytest.fixture
def nodes(sandbox: Sandbox) -> list[ClockedNode]:
    return [ClockedNode(sandbox, name) for name in "abc"]


def set_clocks(nodes: Sequence[ClockedNode], error_s: int) -> None:
    for node in nodes:
        node.set_wall_clock(error_s)


def seconds(reply: Sequence[str]) -> int:
    return int(reply[0])


def add_key_for_an_hour(client: Client) -> None:
    assert client.pipeline([("ZADD", "board", 1, "ann"), ("EXPIRE", "board", HOUR_S)]) == [1, 1]


def wait_for_warning(node: Node, text: str) -> None:
    wait_for(f"{node} to say '{text}'", lambda: text in node.process.output())


def check_no_effect(node: Node) -> None:
    client = node.connect()
    assert client.call("ONCE", "token", "ZINCRBY", "paid", 1, "ann") == "1"
    for level in [("LINEARIZABLE",), ("BOUNDED", 1000), ("LOCAL",)]:
        client.call("CONSISTENCY", *level)
        assert HOUR_S - 60 < client.call("TTL", "board") <= HOUR_S
    for command in [("TIME",), ("EVAL", SCRIPT_TIME, 0), ("EVAL_RO", SCRIPT_TIME, 0)]:
        assert abs(seconds(client.call(*command)) - time.time()) < 10


def check_expiry_works_again(node: Node, now_s: float) -> None:
    client = node.connect()
    assert client.call("EXISTS", "board") == 0
    assert client.pipeline([("ZADD", "daily", 1, "ann"), ("EXPIREAT", "daily", int(now_s) + 86400),
                            ("ZADD", "brief", 1, "ann"), ("PEXPIRE", "brief", 50)]) == [1] * 4
    wait_for("a key to expire", lambda: client.call("EXISTS", "brief") == 0)
    assert 86000 < client.call("TTL", "daily") <= 86400
    wait_for_warning(node, REWOUND)


def test_a_rate_limiter_admits_its_limit(cluster: Cluster) -> None:
    client = cluster.follower().connect()
    assert sum(client.pipeline([("EVAL", LIMITER, 1, "piped")] * 200)) == 10
    queued = [("EVAL", LIMITER, 1, "queued")] * 200
    assert sum(client.pipeline([("MULTI",), *queued, ("EXEC",)])[-1]) == 10
    cluster.check_digests_agree()


def test_every_caller_gets_its_own_rising_microsecond(cluster: Cluster) -> None:
    client = cluster.follower().connect()
    for command in [("EVAL", SCRIPT_TIME, 0), ("EVAL_RO", SCRIPT_TIME, 0), ("TIME",)]:
        times = [(int(s), int(us)) for s, us in client.pipeline([command] * 3000)]
        assert times == sorted(set(times))


@pytest.mark.parametrize("error_s", [YEAR_S, -YEAR_S])
def test_a_short_step_has_no_effect_across_restarts_and_elections(
        sandbox: Sandbox, nodes: list[ClockedNode], error_s: int) -> None:
    cluster = Cluster(sandbox, nodes=nodes).start()
    leader = cluster.leader()
    add_key_for_an_hour(leader.connect())
    check_no_effect(leader)
    set_clocks([node for node in nodes if node is not cluster.others(leader)[0]], error_s)
    wait_for_warning(leader, STEP_SEEN)
    check_no_effect(leader)

    leader.process.kill()
    check_no_effect(cluster.leader(cluster.others(leader)))
    wait_until_serving(leader.start().address)
    make_leader(leader)
    for node in nodes:
        check_no_effect(node)
    set_clocks(nodes, 0)
    for node in nodes:
        check_no_effect(node)
    cluster.check_digests_agree()


def test_a_lasting_step_is_accepted_and_so_is_the_step_back(sandbox: Sandbox) -> None:
    node = ClockedNode(sandbox, "a")
    wait_until_serving(node.start().address)
    client = node.connect()
    add_key_for_an_hour(client)
    node.set_wall_clock(YEAR_S)
    wait_for_warning(node, STEP_SEEN)
    node.skip(70)
    wait_for("the key to go", lambda: "db0" not in client.call("INFO", "keyspace"))
    node.set_wall_clock(0)
    wait_for("the step back", lambda: node.process.output().count(STEP_SEEN) == 2)
    node.skip(70)
    wait_for_warning(node, REWOUND)
    check_expiry_works_again(node, time.time() + 140)


def test_downtime_counts(sandbox: Sandbox, nodes: list[ClockedNode]) -> None:
    cluster = Cluster(sandbox, nodes=nodes).start()
    add_key_for_an_hour(nodes[0].connect())
    for node in nodes:
        node.process.kill()
    set_clocks(nodes, 2 * HOUR_S)
    cluster.start()
    assert [node.connect().call("EXISTS", "board") for node in nodes] == [0, 0, 0]


def start_release_a_year_ahead(sandbox: Sandbox, nodes: list[ClockedNode]) -> Cluster:
    cluster = Cluster(sandbox, nodes=[set_binary(node, old=True) for node in nodes]).start()
    client = nodes[0].connect()
    add_key_for_an_hour(client)
    set_clocks(nodes, YEAR_S)
    wait_for("the key to go", lambda: client.call("TTL", "board") == -2)
    set_clocks(nodes, 0)
    return cluster


def test_log_time_that_a_release_left_ahead_comes_back_after_the_upgrade(
        sandbox: Sandbox, nodes: list[ClockedNode]) -> None:
    cluster = start_release_a_year_ahead(sandbox, nodes)
    for node in nodes[:2]:
        restart(node, old=False)
    make_leader(nodes[0])
    assert seconds(nodes[0].connect().call("EVAL", SCRIPT_TIME, 0)) > time.time() + YEAR_S / 2
    restart(nodes[2], old=False)
    wait_for_rise(*nodes)
    wait_for_warning(nodes[0], REWOUND)
    check_expiry_works_again(nodes[1], time.time())
    cluster.check_digests_agree()


def test_log_time_comes_back_after_a_restore(sandbox: Sandbox, nodes: list[ClockedNode]) -> None:
    start_release_a_year_ahead(sandbox, nodes)
    run_tool(sandbox, "backup", nodes[0].address, "copy")
    restored = Node(sandbox, "x")
    run_tool(sandbox, "restore", "copy", "--dir", restored.directory)
    wait_until_serving(restored.start().address)
    check_expiry_works_again(restored, time.time())
