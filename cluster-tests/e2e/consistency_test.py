"""Reads see every acknowledged write, and a connection's commands keep their order."""

import random

from harness.client import Command, unavailable, wait_until_serving
from harness.cluster import Cluster
from harness.sandbox import Sandbox
from harness.waiting import PATIENCE_S
from harness.writer import Writer


def test_a_write_on_one_node_is_seen_by_the_next_read_on_any_other(cluster: Cluster) -> None:
    clients = [node.connect() for node in cluster.nodes]
    # The load keeps followers a little behind the leader.
    with Writer(cluster.leader().address, "load"):
        for score in range(300):
            writer, reader = clients[score % 3], clients[score // 3 % 3]
            writer.call("ZADD", "board", score, "ada")
            assert reader.call("ZSCORE", "board", "ada") == str(score)


def test_a_follower_that_is_behind_catches_up_before_it_answers(sandbox: Sandbox) -> None:
    cluster = Cluster(sandbox, {"--request-timeout": f"{PATIENCE_S:.0f}s"}).start()
    follower = cluster.follower()
    writer, reader = cluster.leader().connect(), follower.connect()
    for score in range(3):
        follower.process.freeze()
        # More than the sockets hold, so it hears of the last write long before it has it.
        writer.pipeline([("ZADD", "load", n, "x" * (256 << 10)) for n in range(64)])
        writer.call("ZADD", "board", score, "ada")
        reader.send(("ZSCORE", "board", "ada"))
        follower.process.thaw()
        assert reader.receive() == str(score)


def test_a_leader_deposed_in_its_sleep_serves_no_stale_read(sandbox: Sandbox) -> None:
    cluster = Cluster(sandbox, proxied=True).start()
    old_leader = cluster.leader()
    client = old_leader.connect()
    client.call("ZADD", "board", 1, "ada")
    assert client.call("ZSCORE", "board", "ada") == "1"

    old_leader.process.freeze()
    cluster.isolate(old_leader)
    cluster.leader(cluster.others(old_leader)).connect().call("ZADD", "board", 2, "ada")

    # The read is waiting in the socket, so it is among the first things that the sleeper sees.
    client.send(("ZSCORE", "board", "ada"))
    old_leader.process.thaw()
    assert unavailable(client.receive())

    cluster.heal()
    wait_until_serving(old_leader.address)
    assert client.call("ZSCORE", "board", "ada") == "2"


def test_a_follower_that_is_cut_off_serves_no_stale_read(sandbox: Sandbox) -> None:
    cluster = Cluster(sandbox, proxied=True).start()
    follower = cluster.follower()
    client = follower.connect()
    client.call("ZADD", "board", 1, "ada")

    cluster.isolate(follower)
    cluster.leader(cluster.others(follower)).connect().call("ZADD", "board", 2, "ada")
    assert unavailable(client.attempt("ZSCORE", "board", "ada"))

    cluster.heal()
    wait_until_serving(follower.address)
    assert client.call("ZSCORE", "board", "ada") == "2"


def random_step(chance: random.Random, board: dict[str, int]) -> tuple[Command, object]:
    """A command and its right reply. Applies the command to `board`."""
    member = f"player:{chance.randrange(8)}"
    ranking = sorted(board, key=lambda name: (board[name], name))
    match chance.randrange(7):
        case 0 | 1:
            board[member] = board.get(member, 0) + 1
            return ("ZINCRBY", "board", 1, member), str(board[member])
        case 2:
            return ("ZREM", "board", member), int(board.pop(member, None) is not None)
        case 3:
            return ("ZSCORE", "board", member), str(board[member]) if member in board else None
        case 4:
            return ("ZRANGE", "board", 0, -1), ranking
        case 5:
            return ("PING", member), member
        case _:
            return ("ZADD", "board", "no number", member), "value is not a valid float"


def test_a_pipeline_of_reads_and_writes_keeps_its_order_through_a_follower(
        cluster: Cluster) -> None:
    client = cluster.follower().connect()
    chance = random.Random(1)
    board: dict[str, int] = {}
    for depth in [2, 3, 15, 16, 17, 100, 2000] * 5:
        commands, expected = zip(*(random_step(chance, board) for _ in range(depth)))
        replies = client.pipeline(commands)
        assert tuple(str(r) if isinstance(r, Exception) else r for r in replies) == expected
    assert cluster.leader().connect().scores("board") == board
