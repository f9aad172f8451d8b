"""What clients see when nodes die."""

import re
import time

import pytest

from harness.client import error_code, unavailable, wait_until_serving
from harness.cluster import Cluster
from harness.sandbox import Sandbox
from harness.writer import Writer


def test_increments_through_followers_apply_once_while_leaders_are_killed(cluster: Cluster) -> None:
    writers = []
    for turn in range(8):
        leader = cluster.leader()
        one, two = (Writer(node.address, f"{turn}:{node.name}") for node in cluster.others(leader))
        with one, two:
            one.wait_for_more()
            two.wait_for_more()
            leader.process.kill()
            one.wait_for_more()
            two.wait_for_more()
            wait_until_serving(leader.start().address)
        assert one.errors + two.errors == []
        writers += [one, two]

    for node in cluster.nodes:
        client = node.connect()
        for writer in writers:
            writer.check(client)
    cluster.check_digests_agree()


def test_sigterm_hands_leadership_over_and_exits_cleanly(cluster: Cluster) -> None:
    leader = cluster.leader()
    term = leader.figure("term")
    survivors = cluster.others(leader)
    with Writer(survivors[0].address, "board") as writer:
        writer.wait_for_more()
        assert leader.process.terminate() == 0
        # The survivors would soon elect one anyway. Only in a handover does it live to see that.
        terms = re.findall(r"is the leader in term (\d+)", leader.process.output())
        assert int(terms[-1]) > term
        writer.wait_for_more()
    assert writer.errors == []
    writer.check(cluster.leader(survivors).connect())


@pytest.mark.parametrize("role", ["leader", "follower"])
def test_without_a_majority_commands_fail_in_time_and_service_resumes(
        sandbox: Sandbox, role: str) -> None:
    # Twice this is still under the default timeout, so an ignored flag shows.
    timeout_ms = 700
    cluster = Cluster(sandbox, {"--request-timeout": f"{timeout_ms}ms"}).start()
    survivor = cluster.leader() if role == "leader" else cluster.follower()
    client = survivor.connect()
    client.insist("ZADD", "board", 1, "before")
    for node in cluster.others(survivor):
        node.process.kill()

    codes = {}
    for member in ("first", "second"):
        for command in (("ZSCORE", "board", member), ("ZINCRBY", "board", 1, member)):
            started = time.monotonic()
            reply = client.attempt(*command)
            assert time.monotonic() - started < 2 * timeout_ms / 1000
            assert unavailable(reply)
        codes[member] = error_code(reply)
    assert client.call("PING") == "PONG"

    wait_until_serving(cluster.others(survivor)[0].start().address)
    wait_until_serving(survivor.address)
    assert client.call("ZADD", "board", 1, "after") == 1
    scores = client.scores("board")
    in_doubt = {member for member, code in codes.items() if code == "TIMEOUT"}
    assert scores.keys() - in_doubt == {"before", "after"}
    assert set(scores.values()) == {1}
