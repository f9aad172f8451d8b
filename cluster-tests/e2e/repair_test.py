"""Directories that are lost, damaged, rewound or copied, on real processes."""

import shutil
import time
from pathlib import Path

from e2e.upgrades.mixed import start_cluster
from harness.checksums import set_word
from harness.client import unavailable, wait_until_serving
from harness.cluster import Cluster
from harness.node import Node
from harness.sandbox import Sandbox
from harness.tools import failure_of, run_tool, tool_failure
from harness.waiting import wait_for
from harness.writer import Writer

ABSENCE_S = 10


def await_log(node: Node, text: str) -> None:
    wait_for(f"{node} to say {text!r}", lambda: text in node.process.output())


def files_in(directory: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in directory.iterdir()
            if path.is_file() and path.name not in ("rankd.lock", "rankd.state.repair")}


def damage(node: Node) -> None:
    assert node.process.terminate() == 0
    log = min(node.directory.glob("log.*"))
    content = bytearray(log.read_bytes())
    content[150] ^= 1
    log.write_bytes(content)


def mark_as_differing(node: Node) -> None:
    """As the consistency check does, which no test can make fail in a real process."""
    assert node.process.terminate() == 0
    for copy in node.directory.glob("rankd.state.[12]"):
        set_word(copy, offset=192, value=2)


def put_back(node: Node, copy: Path) -> None:
    node.process.kill()
    node.wipe()
    copy.rename(node.directory)


def test_nodes_repair_themselves_under_their_old_command_lines(sandbox: Sandbox) -> None:
    """All in one, since each has to wait for its old self's absence."""
    founder, *joiners = nodes = [Node(sandbox, name) for name in "abcdefgh"]
    damaged, rewound, differing, *_, healthy = joiners
    differing.flags["--role"] = "replica"
    for node in nodes:
        node.flags["--segment-size"] = "256kb"
        if node in joiners:
            node.flags["--join"] = founder.peer_address
        wait_until_serving(node.start().address)

    def count_voters() -> int:
        return str(healthy.connect().call("RAFT", "MEMBERS")).count("'voter'")

    wait_for("seven voters", lambda: count_voters() == 7)
    old_ids = {node: node.info()["node_id"] for node in (founder, damaged, rewound, differing)}
    assert rewound.process.terminate() == 0
    copy = Path(shutil.copytree(rewound.directory, sandbox.directory / "copy"))
    wait_until_serving(rewound.start().address)
    healthy.connect().call("ZADD", "board", 1, "ada")
    assert rewound.connect().call("RAFT", "TRANSFER", healthy.name) == "OK"

    began = time.monotonic()
    damage(damaged)
    before = files_in(damaged.directory)
    put_back(rewound, copy)
    mark_as_differing(differing)
    founder.process.kill()
    founder.wipe()
    for node in old_ids:
        node.spawn()
    await_log(damaged, "no link to any voter")
    assert files_in(damaged.directory) == before
    await_log(healthy, "replacing the lost directory")
    assert time.monotonic() - began >= ABSENCE_S

    with Writer(healthy.address, "meanwhile") as writer:
        for node in old_ids:
            await_log(node, "joined the cluster")
            assert node.info()["node_id"] != old_ids[node]
        wait_for("seven voters", lambda: count_voters() == 7)
    assert not writer.errors
    wait_until_serving(founder.address)
    assert founder.connect().scores("board") == {"ada": 1}
    assert [files_in(each) for each in damaged.directory.glob("set-aside.*")] == [before]
    [aside] = rewound.directory.glob("set-aside.*")
    assert "as an old copy" in run_tool(sandbox, "inspect", aside)

    mark_as_differing(differing)
    assert "for the second time in a day" in failure_of(differing.spawn())
    nodes.remove(differing)
    Cluster(sandbox, nodes=nodes).check_digests_agree()


def test_among_released_nodes_a_repair_is_left_to_the_operator(sandbox: Sandbox) -> None:
    old, _, node = start_cluster(sandbox, old="ab").nodes
    assert node.process.terminate() == 0
    for copy in node.directory.glob("rankd.state.[12]"):
        copy.unlink()
    before = files_in(node.directory)
    assert "only from cluster version 2" in failure_of(node.spawn())
    assert old.connect().call("RAFT", "REMOVE", node.name) == "OK"
    assert "has been removed" in failure_of(node.spawn())
    assert len(old.connect().call("RAFT", "MEMBERS")) == 2
    assert files_in(node.directory) == before

    node.wipe()
    wait_until_serving(node.start().address)


def test_damage_on_a_majority_moves_nothing_and_founds_nothing(cluster: Cluster) -> None:
    survivor, damaged, wiped = cluster.nodes
    survivor.connect().call("ZADD", "board", 1, "ada")
    cluster.check_digests_agree()
    damage(damaged)
    before = files_in(damaged.directory)
    wiped.process.kill()
    wiped.wipe()
    for node in damaged, wiped:
        node.start()
    for node in damaged, wiped:
        await_log(node, "waiting for a healthy majority")
    assert unavailable(wiped.connect().attempt("ZADD", "board", 2, "ada"))
    assert files_in(damaged.directory) == before


def test_a_removed_node_stays_out_on_its_damaged_directory(cluster: Cluster) -> None:
    node = cluster.follower()
    other = cluster.others(node)[0]
    damage(node)
    assert other.connect().call("RAFT", "REMOVE", node.name) == "OK"
    assert "has been removed" in failure_of(node.spawn())
    assert len(other.connect().call("RAFT", "MEMBERS")) == 2


def test_a_second_process_on_a_copy_of_a_live_directory_is_turned_away(sandbox: Sandbox,
                                                                       cluster: Cluster) -> None:
    original = cluster.follower()
    twin = Node(sandbox, original.name)
    twin.flags["--dir"] = sandbox.directory / "copy"
    assert original.process.terminate() == 0
    shutil.copytree(original.directory, sandbox.directory / "copy")
    wait_until_serving(original.start().address)
    with Writer(original.address, "board") as writer:
        assert f"another process is running as {original.name}" in failure_of(twin.spawn())
        writer.wait_for_more()
    assert not writer.errors
    assert str(twin.peer_address) not in str(original.connect().call("RAFT", "MEMBERS"))


def test_a_node_keeps_the_committed_writes_that_an_old_copy_made_the_others_lose(
        sandbox: Sandbox, cluster: Cluster) -> None:
    keeper = cluster.leader()
    rewound, stale = cluster.others(keeper)
    stale.process.kill()
    assert rewound.process.terminate() == 0
    copy = Path(shutil.copytree(rewound.directory, sandbox.directory / "copy"))
    wait_until_serving(rewound.start().address)
    keeper.connect().call("ZADD", "board", 1, "ada")
    assert keeper.process.terminate() == 0
    put_back(rewound, copy)
    for node in rewound, stale:
        node.start()
    wait_until_serving(stale.address)
    assert stale.connect().call("RAFT", "TRANSFER", stale.name) == "OK"
    for _ in range(10):  # past the end of its old log, so that it passes for its later self
        rewound.connect().call("ZADD", "other", 1, "bob")

    assert "keeps them" in failure_of(keeper.spawn())
    rescue = Node(sandbox, "rescue")
    run_tool(sandbox, "restore", keeper.directory, "--dir", rescue.directory)
    wait_until_serving(rescue.start().address)
    assert rescue.connect().scores("board") == {"ada": 1}


def test_a_node_that_can_have_peers_founds_alone_only_after_init(sandbox: Sandbox) -> None:
    node = Node(sandbox, "a")
    node.may_found = False
    node.flags["--request-timeout"] = "200ms"
    await_log(node.start(), f"rankd init --dir {node.directory}")
    assert unavailable(node.connect().attempt("ZADD", "board", 1, "ada"))
    assert node.process.terminate() == 0

    run_tool(sandbox, "init", "--dir", node.directory)
    wait_until_serving(node.start().address)
    assert node.process.terminate() == 0
    assert "already belongs to a cluster" in tool_failure(sandbox, "init", "--dir", node.directory)
