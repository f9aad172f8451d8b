"""Expiry goes through the log."""

import time

from harness.cluster import Cluster
from harness.waiting import wait_for


def test_a_key_is_gone_on_every_node_once_its_time_is_up(cluster: Cluster) -> None:
    clients = [node.connect() for node in cluster.nodes]
    for reader in clients * 3:
        clients[0].pipeline([("ZADD", "board", 1, "ann"), ("PEXPIRE", "board", 20)])
        time.sleep(0.023)
        assert reader.call("ZCARD", "board") == 0


def test_time_to_live_runs_down_in_an_idle_cluster(cluster: Cluster) -> None:
    client = cluster.follower().connect()
    client.pipeline([("HSET", "player", "name", "ann"), ("PEXPIRE", "player", 100000)])
    time.sleep(0.2)
    assert 0 < client.call("PTTL", "player") <= 99802


def test_keys_expire_with_nobody_asking_and_stay_gone_after_a_restart(cluster: Cluster) -> None:
    client = cluster.follower().connect()
    client.pipeline([command for n in range(3000)
                     for command in [("ZADD", n, 1, "ann"), ("PEXPIRE", n, 300)]])
    wait_for("the keys to go", lambda: "db0" not in client.call("INFO", "keyspace"))
    for node in cluster.nodes:
        node.process.kill()
    cluster.start()
    assert [node.connect().call("DBSIZE") for node in cluster.nodes] == [0, 0, 0]
    cluster.check_digests_agree()


def test_no_node_shows_members_that_have_expired_in_a_crowd(cluster: Cluster) -> None:
    clients = [node.connect() for node in cluster.nodes]
    members = range(20000)
    clients[0].call("ZADD", "board", 1, "ann", *(word for n in members for word in (0, n)))
    clients[0].call("ZPEXPIRE", "board", 20, "MEMBERS", len(members), *members)
    time.sleep(0.023)
    for client in clients:
        client.send(("ZCARD", "board"), ("MULTI",), ("ZRANK", "board", "ann"),
                    ("ZINCRBY", "other", 0, "ann"), ("EXEC",), ("ZADD", "board", 1, "ann"))
    for client in clients:
        assert [client.receive() for _ in range(6)] == [1, "OK", "QUEUED", "QUEUED", [0, "0"], 0]
    cluster.check_digests_agree()
