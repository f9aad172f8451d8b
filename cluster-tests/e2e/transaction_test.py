"""Transactions across nodes."""

from concurrent.futures import ThreadPoolExecutor

from harness.client import Client, wait_until_serving
from harness.cluster import Cluster


def test_watch_sees_writes_made_through_other_nodes(cluster: Cluster) -> None:
    def add_by_compare_and_set(client: Client) -> None:
        added = 0
        while added < 40:
            _, score = client.pipeline([("WATCH", "board"), ("ZSCORE", "board", "ann")])
            replies = client.pipeline(
                [("MULTI",), ("ZADD", "board", int(score or 0) + 1, "ann"), ("EXEC",)])
            added += replies[-1] is not None

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add_by_compare_and_set, [node.connect() for node in cluster.nodes * 2]))
    assert cluster.nodes[0].connect().scores("board") == {"ann": 240}
    cluster.check_digests_agree()


def test_no_node_shows_half_a_transaction(cluster: Cluster) -> None:
    def transfer_and_look(client: Client) -> None:
        for amount in range(1, 100):
            client.pipeline([("MULTI",), ("ZINCRBY", "left", amount, "m"),
                             ("ZINCRBY", "right", -amount, "m"), ("EXEC",)])
            left, right = client.pipeline(
                [("MULTI",), ("ZSCORE", "left", "m"), ("ZSCORE", "right", "m"), ("EXEC",)])[-1]
            assert int(left) == -int(right) > 0

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(transfer_and_look, [node.connect() for node in cluster.nodes]))


def test_a_watch_outlives_the_leader_and_so_does_an_open_multi(cluster: Cluster) -> None:
    leader = cluster.leader()
    watcher, discarder = (node.connect() for node in cluster.others(leader))
    watcher.pipeline([("WATCH", "board"), ("MULTI",), ("ZADD", "board", 1, "watcher")])
    discarder.pipeline([("MULTI",), ("ZADD", "board", 1, "discarded")])
    leader.process.kill()
    assert discarder.pipeline([("DISCARD",), ("ZADD", "board", 2, "plain")]) == ["OK", 1]
    assert watcher.call("EXEC") is None
    wait_until_serving(leader.start().address)
    assert leader.connect().scores("board") == {"plain": 2}
    cluster.check_digests_agree()
