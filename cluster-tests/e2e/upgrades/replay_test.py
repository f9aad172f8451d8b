"""A log that the release wrote means the same to this build, however its scripts ended."""

import itertools
import random
from collections.abc import Iterator

from e2e.differential.grammar import Grammar
from e2e.upgrades import scripts
from e2e.upgrades.features import VERSION_2
from e2e.upgrades.mixed import restart, set_binary, wait_for_rise
from harness.client import wait_until_serving
from harness.node import Node
from harness.preload import Preload
from harness.sandbox import Sandbox
from harness.tools import read_all, run_tool
from harness.wire import Wire, Words


def every_command(names: list[str]) -> Iterator[Words]:
    """With too few and too many arguments as well. The flushes among them come first."""
    for name in sorted(names, key=lambda name: not name.startswith("flush")):
        commands: list[Words] = [[*name.split("|"), *["1"] * count] for count in range(6)]
        yield scripts.evaluate(scripts.OBSERVING, name, commands)


def write_log(node: Node) -> None:
    chance = random.Random(1)
    grammar = Grammar(chance, (8, 8))
    endings = itertools.cycle([
        *[(scripts.OUT_OF_WORK, "steps of work")] * 4, (scripts.OUT_OF_MEMORY, "MB of memory"),
        (scripts.FAILING, "user_script")])
    with Wire(node.address) as wire:
        for command in every_command([*node.connect().call("COMMAND", "LIST"), *VERSION_2]):
            assert wire.call(*command).kind != "-"
        for number, (script, error) in zip(range(300), endings):
            commands = [scripts.draw_command(chance, grammar) for _ in range(4)]
            assert error in wire.call(*scripts.evaluate(script, f"{number}", commands)).text
        for name, feature in VERSION_2.items():
            commands = [["HSET", name, "field", "value"], feature.words(name), ["DEL", name]]
            assert wire.call(*scripts.evaluate(scripts.FAILING, f"half of {name}",
                                               commands)).kind == "-"


def test_the_release_s_log_replays_to_the_same_data(sandbox: Sandbox) -> None:
    node = set_binary(Node(sandbox, "a"), old=True).start()
    wait_until_serving(node.address)
    write_log(node)
    data, (_, digest) = read_all(node.address), node.connect().call("RAFT", "DIGEST")
    seen = data[9, "seen"].pairs
    assert node.figure("snapshot_index") == 0
    assert "Unknown Redis command" in seen["half of move"] and (0, "move") in data
    assert sum(text.isdigit() and int(text) > 100 for text in seen.values()) > 150

    # The last start has the whole log behind a raised version, since no snapshot can be taken.
    Preload(node).set("snapshots-fail", 1)
    for held in True, False, False:
        restart(node, old=False, held=held)
        if not held:
            wait_for_rise(node)
        assert read_all(node.address) == data
        assert node.connect().call("RAFT", "DIGEST")[1] == digest
    assert node.figure("snapshot_index") == 0
    assert node.process.terminate() == 0
    assert digest in run_tool(sandbox, "inspect", node.directory)
