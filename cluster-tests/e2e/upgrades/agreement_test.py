"""Old and new nodes of one cluster get random commands, and never come to differ.

DIFFERENTIAL_SEEDS and DIFFERENTIAL_ROUNDS change the run, as in differential_test.py.
"""

import random
from collections import Counter

import pytest

from e2e.differential.grammar import Grammar
from e2e.differential_test import ROUNDS, SEEDS
from e2e.upgrades import scripts
from e2e.upgrades.mixed import make_leader, start_cluster, versions
from harness.sandbox import Sandbox
from harness.wire import Wire, Words

FLAGS = ["", "", "#!lua\n", "#!lua flags=allow-oom\n"]
SCRIPTS = [*[scripts.OBSERVING] * 12, *[scripts.FAILING] * 5, scripts.OUT_OF_MEMORY,
           scripts.OUT_OF_WORK]


def draw_pipeline(chance: random.Random, grammar: Grammar) -> list[Words]:
    """A reply that a script or ONCE keeps is data, and so is compared too."""
    def draw() -> Words:
        command = scripts.draw_command(chance, grammar)
        if chance.random() < 0.2:
            more = [scripts.draw_command(chance, grammar) for _ in range(chance.randint(0, 5))]
            command = scripts.evaluate(chance.choice(FLAGS) + chance.choice(SCRIPTS),
                                       f"{chance.randrange(100)}", [command, *more])
        if chance.random() < 0.2:
            return ["ONCE", f"{chance.randrange(2000)}", *command]
        return command

    def some(most: int) -> list[Words]:
        return [draw() for _ in range(chance.randint(1, most))]

    return [grammar.expand("WATCH key"), *some(20), ["MULTI"], *some(5), ["EXEC"], *some(10),
            ["DISCARD"]]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("memory", ["ample", "tight"])
@pytest.mark.parametrize("old", ["a", "bc"], ids=["old leader", "new leader"])
def test_a_mixed_cluster_agrees(sandbox: Sandbox, old: str, memory: str, seed: int) -> None:
    cluster = start_cluster(sandbox, old)
    make_leader(cluster.nodes[0])
    leader = cluster.nodes[0].connect()
    wires = [sandbox.resources.enter_context(Wire(node.address)) for node in cluster.nodes]
    chance = random.Random(f"{seed} {old} {memory}")
    grammar = Grammar(chance, (8, 8), wild=True)
    seen = cluster.nodes[0].connect()
    seen.call("SELECT", 9)
    copies = set()
    outcomes: Counter[str] = Counter()
    for _ in range(ROUNDS // 4):
        if memory == "tight":  # from under the limit to past the ceiling
            used = int(leader.info("memory")["used_memory"])
            leader.call("CONFIG", "SET", "maxmemory", int(used * chance.uniform(0.86, 1.04)) + 1)
        pipelines = [draw_pipeline(chance, grammar) for _ in wires]
        if memory == "tight":
            chance.choice(pipelines).append(scripts.evaluate(scripts.TO_THE_CEILING, "copies", []))
        for wire, pipeline in zip(wires, pipelines):
            wire.send(pipeline)
        for wire, pipeline in zip(wires, pipelines):
            for reply in [wire.receive() for _ in pipeline]:
                outcomes[reply.text.split()[0] if reply.kind == "-" else "served"] += 1
        cluster.check_digests_agree()
        copies.add(seen.call("HGET", "seen", "copies"))
    assert versions(*cluster.nodes) == {1}
    assert outcomes["served"] > outcomes.total() / 3 and outcomes["EXECABORT"], outcomes
    assert bool(outcomes["OOM"]) == (memory == "tight"), outcomes
    assert (len(copies) > 5) == (memory == "tight"), copies
