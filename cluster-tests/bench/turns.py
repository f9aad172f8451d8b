"""Runs one workload on several servers turn by turn, so that all meet the same machine."""

import enum
import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

from bench.lab import Failure, Outcome
from bench.rows import Goal, Row
from bench.servers import Server


class Measure(enum.Enum):
    RATE = "/s"
    CPU = "us CPU"
    CPU_PER_NODE = "us CPU a node"
    LATENCY = "us"


class Turn(NamedTuple):
    outcome: Outcome
    cpu_us: float
    nodes: int

    def figure(self, measure: Measure) -> float:
        return {Measure.RATE: self.outcome.rate,
                Measure.CPU: self.cpu_us,
                Measure.CPU_PER_NODE: self.cpu_us / self.nodes,
                Measure.LATENCY: self.outcome.median_ms * 1000}[measure]


def _take_turn(server: Server, work: Callable[[Server], Outcome]) -> Turn:
    errors = server.error_replies()
    cpu_s = server.cpu_seconds()
    outcome = work(server)
    server.settle()
    cpu_s = server.cpu_seconds() - cpu_s
    if errors := server.error_replies() - errors:
        raise Failure(f"{server.name} counted {errors} error replies")
    return Turn(outcome, cpu_s * 1e6 / outcome.operations, len(server.processes()))


def _mean_cpu_us(turns: Sequence[Turn]) -> float:
    """A median would leave out the one turn that had a snapshot in it."""
    return statistics.fmean([turn.cpu_us for turn in turns],
                            [turn.outcome.operations for turn in turns])


def compare(title: str, measure: Measure, goal: Goal, servers: Sequence[Server], rounds: int,
            work: Callable[[Server], Outcome]) -> Row:
    turns: dict[str, list[Turn]] = {server.name: [] for server in servers}
    for _ in range(rounds):
        for server in servers:
            turns[server.name].append(_take_turn(server, work))
    return Row(title, measure.value, goal,
               {name: [turn.figure(measure) for turn in own] for name, own in turns.items()},
               {name: _mean_cpu_us(own) for name, own in turns.items()})
