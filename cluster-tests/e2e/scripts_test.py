"""Scripts and ONCE on real nodes, through crashes, restarts and snapshots."""

import threading

import redis

from harness.client import Client, unavailable
from harness.cluster import Cluster
from harness.node import Node
from harness.sandbox import Sandbox
from harness.waiting import wait_for

INCREMENT = "return redis.call('zincrby', KEYS[1], 1, ARGV[1])"


def restart_all(cluster: Cluster) -> None:
    for node in cluster.nodes:
        node.process.kill()
    cluster.start()


def resend_until_answered(nodes: list[Node], command: tuple[str | int, ...]) -> object:
    def answer() -> object:
        for node in nodes:
            try:
                with Client(node.address) as client:
                    if not unavailable(reply := client.attempt(*command)):
                        return reply
            except redis.ConnectionError:
                continue
        return None

    return wait_for(f"an answer to {command}", answer)


def test_resends_through_a_dying_node_count_each_increment_once(cluster: Cluster) -> None:
    commands = [("ONCE", f"token-{number}", "ZINCRBY", "board", 1, "ann") for number in range(300)]
    replies = []
    for batch in commands[:100], commands[100:200], commands[200:]:
        victim = cluster.leader()
        survivors = cluster.others(victim)
        watcher, doomed = survivors[0].connect(), victim.connect()
        # The first half takes effect with its replies unread, and the rest races with the kill.
        doomed.send(*batch[:50])
        wait_for("the first half", lambda: watcher.attempt("ZSCORE", "board", "ann") ==
                 str(len(replies) + 50))
        killer = threading.Thread(target=victim.process.kill)
        doomed.send(*batch[50:])
        killer.start()
        replies += [resend_until_answered(survivors, command) for command in batch]
        killer.join()
        victim.start()
    assert replies == [str(count) for count in range(1, 301)]

    cluster.wait_until_serving()
    cluster.nodes[0].connect().call("RAFT", "SNAPSHOT")
    restart_all(cluster)
    for node in cluster.nodes:
        assert node.connect().pipeline(commands) == replies
        assert node.connect().scores("board") == {"ann": 300}
    cluster.check_digests_agree()


def test_the_node_that_got_a_token_decides_how_long_all_keep_it(sandbox: Sandbox) -> None:
    cluster = Cluster(sandbox)
    cluster.nodes[0].flags["--once-retention"] = "1s"
    brief, lasting, _ = (node.connect() for node in cluster.start().nodes)
    assert lasting.call("ONCE", "lasting", "ZINCRBY", "board", 1, "ann") == "1"
    assert brief.call("ONCE", "brief", "ZINCRBY", "board", 1, "bo") == "1"
    wait_for("the token to go",
             lambda: lasting.call("ONCE", "brief", "ZINCRBY", "board", 1, "bo") == "2")
    assert brief.call("ONCE", "lasting", "ZINCRBY", "board", 1, "ann") == "1"
    cluster.check_digests_agree()


def test_a_loaded_script_works_on_every_node_after_restarts_and_snapshots(sandbox: Sandbox) -> None:
    cluster = Cluster(sandbox, {"--snapshot-log-size": "1kb", "--segment-size": "4kb"}).start()
    absent = cluster.follower()
    absent.process.kill()
    client = cluster.others(absent)[0].connect()
    name = client.call("SCRIPT", "LOAD", INCREMENT)
    for number in range(100):
        client.call("HSET", "filler", "field", f"{number:1000}")
    for node in cluster.others(absent):
        node.connect().call("RAFT", "SNAPSHOT")
    absent.start()

    count = 0
    for _ in range(2):
        cluster.wait_until_serving()
        for node in cluster.nodes:
            count += 1
            assert node.connect().call("EVALSHA", name, 1, "board", "ann") == str(count)
        restart_all(cluster)
    cluster.check_digests_agree()


def test_runaway_scripts_stop_alike_everywhere_and_on_replay(sandbox: Sandbox) -> None:
    cluster = Cluster(sandbox, {"--request-timeout": "20s"}).start()
    term = cluster.leader().figure("term")
    client = cluster.follower().connect()
    client.call("CONFIG", "SET", "work-budget", 100_000_000)
    for script, budget in [
        ("while true do end", "work"),
        ("return string.rep('x', 2^40)", "memory"),
        ("for i = 1, 1e9 do redis.call('zadd', 'work', i, math.random(9)) math.cos(0) end", "work"),
        ("local t = {} for i = 1, 1e9 do t[i] = ('x'):rep(1e5) .. i "
         "redis.call('zadd', 'memory', i, tostring(t)) end", "memory"),
    ]:
        reply = client.attempt("EVAL", script, 0)
        assert "was stopped" in str(reply) and f"of {budget};" in str(reply), reply
    assert cluster.leader().figure("term") == term
    cluster.check_digests_agree()

    digest = client.call("RAFT", "DIGEST")[1]
    assert client.call("DBSIZE") == 0
    restart_all(cluster)
    assert [node.connect().call("RAFT", "DIGEST")[1] for node in cluster.nodes] == [digest] * 3
