"""Disks that are full, and files that are damaged."""

import re
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import disks
from harness.client import error_code
from harness.cluster import Cluster
from harness.node import Node
from harness.sandbox import Sandbox
from harness.waiting import wait_for


@pytest.fixture
def small_disk(tmp_path: Path) -> Iterator[Path]:
    with disks.small_disk(tmp_path / "disk", 16) as disk:
        yield disk


def test_full_disks_refuse_writes_serve_reads_and_recover(small_disk: Path,
                                                          sandbox: Sandbox) -> None:
    cluster = Cluster(sandbox, {"--segment-size": "64kb"})
    for node in cluster.nodes:
        node.flags["--dir"] = small_disk / node.name
    cluster.start()
    follower = cluster.follower()
    writer, reader = follower.connect(), follower.connect()
    disks.fill(small_disk / "ballast")

    replies = []
    while error_code(reply := writer.attempt("ZINCRBY", "b", 1, "m" * 10_000)) != "TRYAGAIN":
        replies.append(error_code(reply))
        assert len(replies) < 1000
    assert "disk" in str(reply)
    assert reader.call("ZSCORE", "b", "m" * 10_000) == str(replies.count(None))
    wait_for("a full disk to show",
             lambda: any(node.info()["disk_full"] == "1" for node in cluster.nodes))

    (small_disk / "ballast").unlink()
    wait_for("a write to succeed", lambda: writer.attempt("ZADD", "b", 1, "after") == 1)
    assert replies.count(None) <= int(reader.call("ZSCORE", "b", "m" * 10_000)) <= len(replies)
    cluster.check_digests_agree()


@pytest.mark.parametrize("kind", ["log", "snapshot"])
def test_a_damaged_file_is_named_with_the_offset_and_the_way_out(sandbox: Sandbox,
                                                                 kind: str) -> None:
    node = Node(sandbox, "a").start()
    client = node.connect()
    client.call("ZADD", "b", 1, "in the snapshot")
    client.call("RAFT", "SNAPSHOT")
    client.call("ZADD", "b", 1, "in the log")
    assert node.process.terminate() == 0

    member = f"in the {kind}".encode()
    [path] = [path for path in node.directory.glob(f"{kind}.*") if member in path.read_bytes()]
    damaged = path.read_bytes().replace(member, member.upper())
    path.write_bytes(damaged)
    assert node.spawn().wait() != 0
    assert re.search(rf"{path} is damaged at offset \d+.*to recover", node.process.output())
    assert path.read_bytes() == damaged
