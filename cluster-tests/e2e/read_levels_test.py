"""BOUNDED and LOCAL reads, and RAFT WAIT, on real processes."""

import time

from harness.client import error_code
from harness.cluster import Cluster
from harness.sandbox import Sandbox
from harness.waiting import wait_for

READ = ("ZSCORE", "board", "ann")


def test_a_node_that_is_cut_off_serves_each_level_as_long_as_it_may(sandbox: Sandbox) -> None:
    cluster = Cluster(sandbox, {"--request-timeout": "300ms"}, proxied=True).start()
    node = cluster.follower()
    local, bounded, strict = node.connect(), node.connect(), node.connect()
    local.call("CONSISTENCY", "LOCAL")
    bounded.call("CONSISTENCY", "BOUNDED", 1000)
    strict.insist("ZADD", "board", 1, "ann")
    strict.insist("EXPIRE", "board", 100)
    assert strict.insist(*READ) == bounded.insist(*READ) == "1"

    cluster.isolate(node)
    cut_at = time.monotonic()
    served_until = cut_at
    while error_code(bounded.attempt(*READ)) != "TRYAGAIN":
        assert served_until - cut_at < 1, "served past the bound"
        time.sleep(0.02)
        served_until = time.monotonic()
    assert served_until > cut_at
    assert error_code(strict.attempt(*READ)) == "TRYAGAIN"
    assert local.call(*READ) == "1"
    assert 0 < local.call("PTTL", "board") < 99_000
    assert local.call("EVAL_RO", "return redis.call('ZCARD', KEYS[1])", 1, "board") == 1
    assert error_code(local.attempt("WATCH", "board")) == "TRYAGAIN"
    assert len(strict.call("RAFT", "MEMBERS")) == 3

    cluster.heal()
    wait_for("BOUNDED to be served again", lambda: bounded.attempt(*READ) == "1")


def test_a_node_that_wakes_from_a_freeze_keeps_the_bound(cluster: Cluster) -> None:
    node = cluster.follower()
    reader, writer = node.connect(), cluster.leader().connect()
    reader.call("CONSISTENCY", "BOUNDED", 50)
    for score in range(3):
        reader.call(*READ)
        node.process.freeze()
        writer.call("ZADD", "board", score, "ann")
        time.sleep(0.06)
        reader.send(READ)
        node.process.thaw()
        assert reader.receive() == str(score)


def test_a_restarted_node_serves_nothing_until_it_has_caught_up(sandbox: Sandbox) -> None:
    flags = {"--read-consistency": "local", "--request-timeout": "300ms"}
    cluster = Cluster(sandbox, flags).start()
    client = cluster.nodes[0].connect()
    assert client.call("CONSISTENCY") == "LOCAL"
    assert client.call("CONFIG", "GET", "read-consistency") == ["read-consistency", "local"]
    client.insist("ZADD", "board", 1, "ann")
    for node in cluster.nodes:
        node.process.kill()

    client = cluster.nodes[0].start().connect()
    assert error_code(client.attempt(*READ)) == "TRYAGAIN"
    cluster.nodes[1].start()
    wait_for("a LOCAL read", lambda: error_code(client.attempt(*READ)) is None)
    assert client.call(*READ) == "1"


def test_an_index_carries_writes_to_another_node(cluster: Cluster) -> None:
    writer, reader = cluster.leader().connect(), cluster.follower().connect()
    reader.call("CONSISTENCY", "LOCAL")
    for score in range(50):
        _, index = writer.pipeline([("ZADD", "board", score, "ann"), ("RAFT", "INDEX")])
        assert reader.pipeline([("RAFT", "WAIT", index, 5000), READ]) == ["OK", str(score)]
    assert error_code(reader.attempt("RAFT", "WAIT", index + 1000, 20)) == "TRYAGAIN"
