"""Short commands that ask for much memory or work leave a node within what the docs state, while it
serves, as it starts again, and in `rankd restore`."""

from collections.abc import Sequence

import psutil
import pytest
import redis

from harness.client import Client, Command, error_code, wait_until_serving
from harness.cluster import Cluster
from harness.node import Node, Place
from harness.sandbox import Sandbox
from harness.waiting import wait_for

MB = 1 << 20
LIMIT = 24 * MB
CLIENTS = 16 * MB
FLAGS = {"--maxmemory": LIMIT, "--maxmemory-clients": CLIENTS}
UNTOUCHED = 192 * MB  # stacks and a script's heap, which a cap counts though they are not resident
ENDLESS = "while true do end"
UNDONE = "has changed nothing"
UNPACKING = 4097  # bytes of a member that no packed set holds


def bound(elements: int, keys: int, largest_request: int = 0) -> int:
    """The formula of docs/memory.md, for short names and for scripts that hold little."""
    data = LIMIT * 9 // 8 + 16 * elements + 160 * keys
    return 64 * MB + data + CLIENTS + 5 * largest_request


def serve(node: Node) -> Client:
    wait_until_serving(node.start().address)
    return node.connect()


@pytest.fixture
def node(sandbox: Sandbox) -> Node:
    node = Node(sandbox, "a")
    node.flags.update(FLAGS)
    serve(node)
    node.process.cap_memory(bound(0, 0) + UNTOUCHED)
    return node


def check_peak(node: Node, most: int) -> None:
    assert node.process.is_sanitized() or node.process.peak_resident_bytes() <= most


def check_live_and_replayed(sandbox: Sandbox, node: Node, most: int) -> None:
    digest = node.connect().call("RAFT", "DIGEST")[1]
    check_peak(node, most)
    cap = [] if node.process.is_sanitized() else ["prlimit", f"--data={most + UNTOUCHED}"]
    node.process.kill()

    restored = Node(sandbox, "restored")
    restore = sandbox.spawn("restore", node.directory, "--dir", restored.directory, launcher=cap)
    assert restore.wait() == 0, restore.output()
    assert serve(restored).call("RAFT", "DIGEST")[1] == digest

    again = Node(sandbox, node.name, place=Place(node.address, node.peer_address, cap))
    again.flags.update(FLAGS)
    assert serve(again).call("RAFT", "DIGEST")[1] == digest
    check_peak(again, most)


def fill(client: Client, key: str, count: int, member_size: int) -> None:
    client.call("EVAL", "for i = 1, ARGV[1] do redis.call('ZADD', KEYS[1], i, "
                "('x'):rep(ARGV[2] - #tostring(i)) .. i) end", 1, key, count, member_size)


def used(client: Client) -> int:
    return int(client.info("memory")["used_memory"])


def transact(client: Client, commands: Sequence[Command]) -> object:
    return client.pipeline([("MULTI",), *commands, ("EXEC",)])[-1]


def cpu_seconds(node: Node) -> float:
    return float(psutil.Process(node.process.pid).cpu_times().user)


def test_values_that_are_replaced_do_not_pile_up(sandbox: Sandbox, node: Node) -> None:
    client = node.connect()
    fill(client, "board", 2500, 2000)
    assert client.pipeline([("COPY", "board", "tmp", "REPLACE")] * 100) == [1] * 100
    for _ in range(100):
        assert client.call("ZUNIONSTORE", "week", 1, "board") == 2500
    check_live_and_replayed(sandbox, node, bound(7500, 3))


def test_sets_that_one_long_member_unpacks_are_charged_in_full(sandbox: Sandbox,
                                                               node: Node) -> None:
    client = node.connect()
    client.call("ZADD", "h", 1, "x" * UNPACKING)
    copies = client.attempt("EVAL", "for i = 1, 700000 do redis.call('COPY', 'h', i) end", 0)
    assert error_code(copies) == "OOM" and UNDONE in str(copies)
    additions = client.attempt("EVAL", "for i = 1, 4200 do redis.call('ZADD', i, 1, ARGV[1]) end",
                               0, "x" * UNPACKING)  # whose text alone would fit
    assert error_code(additions) == "OOM" and UNDONE in str(additions)
    assert client.call("DBSIZE") == 1
    check_live_and_replayed(sandbox, node, bound(1, 1))


def test_what_is_undone_gives_its_memory_back(sandbox: Sandbox, node: Node) -> None:
    client = node.connect()
    client.call("EVAL", "for i = 1, 60000 do redis.call('ZADD', i, 1, 'a') end", 0)
    before = used(client)
    grow = ("for i = ARGV[1] + 1, ARGV[1] + 3000 do redis.call('ZADD', i, 1, ARGV[2 + i % 3]) end "
            "return ('x'):rep(2^28)")
    replies = client.pipeline([("EVAL", grow, 0, first, "x", "x" * 65, "x" * UNPACKING)
                               for first in range(0, 60_000, 3000)])
    assert all(UNDONE in str(reply) for reply in replies)
    assert used(client) < before + 4096
    check_live_and_replayed(sandbox, node, bound(60_000, 60_000))


def test_the_scratch_memory_of_a_union_counts(sandbox: Sandbox, node: Node) -> None:
    client = node.connect()
    for key in range(4):  # in steps, since a script's undo log counts too
        client.call("EVAL", "for i = 1, 100000 do redis.call('ZADD', KEYS[1], i, KEYS[1] .. i) end",
                    1, f"{key}:")
    client.call("LB.CREATE", "top", "CAP", 10)
    keys = [f"{key}:" for key in range(4)]
    assert error_code(client.attempt("ZUNIONSTORE", "top", 4, *keys)) == "OOM"
    assert error_code(client.attempt("ZUNION", 4, *keys)) == "OOM"
    assert client.call("ZUNIONSTORE", "top", 1, keys[0]) == 10
    check_live_and_replayed(sandbox, node, bound(400_010, 5))


def is_busy(node: Node) -> bool:
    with Client(node.address, timeout_s=0.1) as client:
        try:
            return not client.call("PING")
        except redis.TimeoutError:
            return True


def test_the_limit_holds_while_the_leader_runs_a_long_read(sandbox: Sandbox) -> None:
    cluster = Cluster(sandbox, FLAGS).start()
    leader, follower = cluster.leader(), cluster.follower()
    for member in cluster.nodes:
        member.process.cap_memory(bound(0, 0) + UNTOUCHED)
    writer, reader = follower.connect(), leader.connect()
    reader.call("CONFIG", "SET", "work-budget", 400_000_000)
    reader.send(("EVAL_RO", ENDLESS, 0))
    wait_for("the read to start", lambda: is_busy(leader))
    writes = (writer.attempt("ZADD", "z", 1, f"{number:0500000}") for number in range(300))
    assert any(error_code(reply) == "OOM" for reply in writes)
    assert used(writer) <= LIMIT * 9 // 8
    assert "budget" in str(reader.receive())
    cluster.check_digests_agree()
    for member in cluster.nodes:
        check_peak(member, bound(300, 1, MB))


def test_a_script_cannot_go_on_after_it_is_refused_memory(node: Node) -> None:
    client = node.connect()
    fill(client, "z", 4000, 2000)
    client.call("COPY", "z", "x")
    client.call("COPY", "z", "w")
    loop = "while true do redis.pcall('ZRANGESTORE', 'y', 'z', 0, -1) end"
    reply = client.attempt("EVAL", loop, 0)
    assert error_code(reply) == "OOM" and UNDONE in str(reply)


def spend_budget(node: Node, commands: Sequence[Command]) -> float:
    """Returns the processor time, in which load makes little difference."""
    before = cpu_seconds(node)
    reply = transact(node.connect(), commands)
    assert "stopped at its budget of 20000000 steps" in str(reply)
    return cpu_seconds(node) - before


def test_a_budget_takes_about_as_long_however_it_is_spent(node: Node) -> None:
    client = node.connect()
    client.call("CONFIG", "SET", "maxmemory", 0)
    client.call("CONFIG", "SET", "work-budget", 20_000_000)
    for number in range(3):
        client.call("HSET", "h", f"{number:010000000}", 1)
    changes = ("while true do for i = 1, 8 do redis.call('HSET', '{0}', i, 1) end "
               "for i = 1, 8 do redis.call('HDEL', '{0}', i) end end")
    usual = spend_budget(node, [("EVAL", changes.format("small"), 0)])
    assert spend_budget(node, [("EVAL", changes.format("h"), 0)]) < 5 * usual
    assert spend_budget(node, [("EVAL", ENDLESS, 0)] * 40) < 5 * usual


def test_a_payout_that_is_stopped_can_be_sent_again(sandbox: Sandbox, node: Node) -> None:
    client = node.connect()
    pay = ("EVAL", "for i = 1, 20000 do redis.call('HINCRBY', 'gold', i, 50) "
           "redis.call('HSET', 'mail', i, cjson.encode({rank = i, gold = 50})) end", 0)
    client.call("CONFIG", "SET", "work-budget", 5_000_000)
    assert UNDONE in str(client.attempt(*pay))
    client.call("CONFIG", "SET", "work-budget", 1_000_000_000)
    client.call(*pay)
    assert client.call("HVALS", "gold") == ["50"] * 20_000
    check_live_and_replayed(sandbox, node, bound(40_000, 2))
