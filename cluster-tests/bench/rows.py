"""A row of the report: what each system reached, and how that stands against a goal."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from bench.servers import RANKD, RELEASED


@dataclass(frozen=True)
class Goal:
    """A bound on rankd's figure, or, with `peers`, on its ratio to the best of those."""
    bound: float
    at_least: bool = False
    peers: str = ""  # "single" or "replicated"


@dataclass(frozen=True)
class Row:
    title: str
    unit: str
    goal: Goal
    samples: Mapping[str, Sequence[float]]  # by system
    cpu_us: Mapping[str, float] = field(default_factory=dict)  # per operation, over all nodes
    note: str = ""

    @property
    def medians(self) -> dict[str, float]:
        return {system: statistics.median(samples) for system, samples in self.samples.items()}

    @property
    def best_peer(self) -> str | None:
        """Goals are not set against the previous release."""
        peers = [system for system in self.samples if system not in (RANKD, RELEASED)]
        best = max if self.goal.at_least else min
        return best(peers, key=self.medians.__getitem__) if peers else None

    @property
    def is_judged(self) -> bool:
        return not self.goal.peers or self.best_peer is not None

    @property
    def reached(self) -> float:
        """What the goal bounds."""
        return self.over_best_peer if self.goal.peers else self.medians[RANKD]

    @property
    def over_best_peer(self) -> float:
        peer = self.best_peer
        return _ratio(self.medians[RANKD], self.medians[peer]) if peer else math.nan

    @property
    def met(self) -> bool:
        bound = self.goal.bound
        return self.reached >= bound if self.goal.at_least else self.reached <= bound

    @property
    def advantage(self) -> float:
        """How many times better than the best peer, whichever way better is."""
        return self.reached if self.goal.at_least else _ratio(1, self.reached)

    @property
    def over_released(self) -> float:
        """How many times better than the previous release, whichever way better is."""
        ours, theirs = self.medians[RANKD], self.medians.get(RELEASED, math.nan)
        return _ratio(ours, theirs) if self.goal.at_least else _ratio(theirs, ours)


# A suite's rows by name, in the order in which they must run.
Experiments = dict[str, Callable[[], Row]]


def _ratio(a: float, b: float) -> float:
    """A tiny set may add no page to a server's memory. Such a row meets no goal."""
    return a / b if b else math.nan
