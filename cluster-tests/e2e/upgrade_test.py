"""Old files open, newer ones are refused, and nodes restart one by one under load."""

import contextlib
import re
import shutil
import socket
import struct
from collections.abc import Callable
from pathlib import Path

import pytest

from e2e.fixtures.history import describe
from harness.checksums import checksum, set_word, words
from harness.client import wait_until_serving
from harness.cluster import Cluster
from harness.node import Node
from harness.sandbox import Sandbox
from harness.tools import run_tool, tool_failure
from harness.waiting import wait_for
from harness.writer import Writer

FIXTURES = Path(__file__).parent / "fixtures"
FORMAT_1 = FIXTURES / "format-1"
VERSION_OFFSET = 8  # in a state file and in a segment


def serve_in(sandbox: Sandbox, name: str) -> Node:
    node = Node(sandbox, name)
    del node.flags["--peer-listen"]
    wait_until_serving(node.start().address)
    return node


@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("format-*")), ids=lambda path: path.name)
def test_the_files_of_every_format_open(sandbox: Sandbox, fixture: Path) -> None:
    contents = (fixture / "contents.jsonl").read_text()
    digest = (fixture / "digest.txt").read_text()
    shutil.copytree(fixture / "data", sandbox.directory / "a")
    assert describe(serve_in(sandbox, "a").address) == contents
    for source in "data", "backup":
        assert digest in run_tool(sandbox, "inspect", fixture / source)
        run_tool(sandbox, "restore", fixture / source, "--dir", source)
        assert describe(serve_in(sandbox, source).address) == contents


def segment_seed(path: Path) -> int:
    (node_id,) = struct.unpack_from("<Q", path.with_name("rankd.state.1").read_bytes(), 88)
    return checksum(words(int(path.suffix[1:])), node_id)


def edit_first_entry(path: Path, edit: Callable[[bytes], bytes]) -> None:
    """Changes the payload of a segment's first entry, and makes the checksums fit."""
    data, seed = path.read_bytes(), segment_seed(path)
    mark = list(struct.unpack_from("<6Q", data, 40))
    term, shape, old_sum = struct.unpack_from("<3Q", data, 96)
    payload = edit(data[120:120 + (shape >> 8)])
    new_sum = checksum(words(mark[2], term, shape, checksum(payload)), seed)
    mark[5] = (mark[5] - old_sum + new_sum) % 2**64
    data = data[:112] + words(new_sum) + payload + data[120 + len(payload):]
    path.write_bytes(data.replace(data[40:96], words(*mark, checksum(words(*mark), seed))))


def raise_snapshot_version(path: Path) -> None:
    """Only the header is made whole again, since nothing after it may be read."""
    data = path.read_bytes()
    (size,) = struct.unpack_from("<Q", data, 8)
    assert data[24:26] == b"\x08\x01"
    header = b"\x08\x03" + data[26:24 + size]
    path.write_bytes(data[:16] + words(checksum(header, checksum(words(size)))) + header
                     + data[24 + size:])


@pytest.mark.parametrize("pattern", ["rankd.state.1", "log.*", "snapshot.*"])
def test_a_directory_of_a_newer_format_is_refused_and_left_alone(sandbox: Sandbox,
                                                                 pattern: str) -> None:
    directory = Path(shutil.copytree(FORMAT_1 / "data", sandbox.directory / "data"))
    path = min(directory.glob(pattern))
    if pattern == "snapshot.*":
        raise_snapshot_version(path)
    elif pattern == "log.*":
        set_word(path, VERSION_OFFSET, 2, block_size=40, seed=segment_seed(path))
    else:
        set_word(path, VERSION_OFFSET, 3)
    newest = 1 if pattern == "log.*" else 2  # segments are the same at either cluster version
    before = {file: file.read_bytes() for file in directory.iterdir()}

    for command in (("serve", "--listen", sandbox.address(), "--dir", directory),
                    ("inspect", directory), ("restore", directory, "--dir", "new")):
        assert tool_failure(sandbox, *command).endswith(
            f"{path} has format {newest + 1}, and this rankd reads only up to format {newest}; "
            "run a newer rankd")
    assert {file: file.read_bytes() for file in before} == before


@pytest.mark.parametrize("version", [rb"^(\x08)\x01", rb"(\x2a(?:[\x80-\xff]*[\0-\x7f]))\x01"],
                         ids=["of the entry", "of its commands"])
def test_a_log_entry_of_a_newer_format_is_not_passed_over(sandbox: Sandbox, version: bytes) -> None:
    directory = Path(shutil.copytree(FORMAT_1 / "data", sandbox.directory / "data"))
    edit_first_entry(max(directory.glob("log.*")),
                     lambda payload: re.sub(version, b"\\1\x02", payload, count=1))
    for command in (("inspect", directory), ("restore", directory, "--dir", "new"),
                    ("serve", "--listen", sandbox.address(), "--dir", directory)):
        assert re.search(r"log entry \d+ .*newer rankd", tool_failure(sandbox, *command))


def test_a_backup_of_a_newer_format_is_refused(sandbox: Sandbox) -> None:
    backup = Path(shutil.copy(FORMAT_1 / "backup", sandbox.directory))
    raise_snapshot_version(backup)
    assert "has format 3" in tool_failure(sandbox, "restore", backup, "--dir", "new")
    assert not (sandbox.directory / "new").exists()


def test_a_peer_of_a_newer_protocol_is_refused(sandbox: Sandbox) -> None:
    node = Node(sandbox, "a").start()
    hello = b"\x0a\x02\x08\x02"  # a Message whose Hello has version 2
    with socket.create_connection(node.peer_address) as peer:
        peer.sendall(struct.pack("<IiQ", len(hello), ~len(hello), checksum(hello)) + hello)
        wait_for("the refusal", lambda: "a peer speaks protocol 2, and this rankd speaks 1"
                 in node.process.output())
    wait_until_serving(node.address)


def test_clients_of_the_other_nodes_see_no_error_in_a_rolling_restart(sandbox: Sandbox) -> None:
    cluster = Cluster(sandbox, {"--snapshot-log-size": "64kb", "--segment-size": "32kb"}).start()
    leader = cluster.leader()
    for turn, node in enumerate([leader, *cluster.others(leader)]):
        with contextlib.ExitStack() as load:
            writers = [load.enter_context(Writer(other.address, f"{turn}-{other.name}"))
                       for other in cluster.others(node)]
            writers[0].wait_for_more()
            assert node.process.terminate() == 0
            writers[1].wait_for_more()
            node.start()
            wait_for(f"{node} to be ready", lambda: "ready" in node.process.output())
            assert run_tool(sandbox, "status", node.address).count(" ok ") == 3
            writers[0].wait_for_more()
        for writer in writers:
            assert not writer.errors
            writer.check(node.connect())
    cluster.check_digests_agree()
