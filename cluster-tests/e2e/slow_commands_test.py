"""Small commands that take long: they bring snapshots, and nobody takes a node for dead."""

import time

from harness.cluster import Cluster
from harness.node import Node
from harness.sandbox import Sandbox

FILL = "for i = 1, 50000 do redis.call('ZADD', KEYS[1], i, 'member' .. i) end"
INTERSECT = ("ZINTERSTORE", "out", 2, "z", "z")


def test_they_bring_a_snapshot_long_before_the_log_is_large(sandbox: Sandbox) -> None:
    node = Node(sandbox, "a").start()
    client = node.connect()
    client.call("EVAL", FILL, 1, "z")
    while node.figure("snapshot_index") == 0:
        assert node.figure("applied_index") < 20_000
        assert client.call(*INTERSECT) == 50000
    node.process.kill()
    assert node.start().connect().insist("ZCARD", "out") == 50000


def test_a_cluster_that_is_busy_with_one_entry_keeps_its_leader(cluster: Cluster) -> None:
    leader = cluster.leader()
    client = leader.connect()
    client.call("EVAL", FILL, 1, "z")
    term = leader.figure("term")
    count, seconds = 5, 0.0
    while seconds < 1.5:  # longer than any election timeout
        count *= 2
        started = time.monotonic()
        replies = client.pipeline([("MULTI",), *[INTERSECT] * count, ("EXEC",)])
        assert replies[-1] == [50000] * count
        seconds = time.monotonic() - started
    assert cluster.leader() is leader and leader.figure("term") == term
