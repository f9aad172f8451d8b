"""The pause that a follower's client sees when the leader goes."""

import time
from collections.abc import Callable
from functools import cached_property, partial

from bench.lab import Lab
from bench.large import PROBE
from bench.rows import Experiments, Goal, Row
from bench.servers import RANKD, call
from harness.cluster import Cluster
from harness.process import Process

Harm = Callable[[Process], object]


class Failover:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab

    @cached_property
    def _cluster(self) -> Cluster:
        return Cluster(self._lab.sandbox).start()

    def _pause_ms(self, harm: Harm) -> float:
        leader, follower = self._cluster.leader(), self._cluster.follower()
        with self._lab.sending(follower.address, PROBE) as probe:
            time.sleep(self._lab.settings.turn_s / 3)
            harm(leader.process)
            call(follower.address, "ZINCRBY", "failovers", 1, "survived")
        if leader.process.running():
            leader.process.thaw()
        else:
            leader.start()
        self._cluster.wait_until_serving()
        return probe.outcome.longest_ms

    def measure(self, title: str, harm: Harm, goal_ms: float) -> Row:
        # Election timeouts are random, so a median needs more trials than a rate does.
        pauses = [self._pause_ms(harm) for _ in range(3 * self._lab.settings.rounds)]
        return Row(f"Pause when the leader is {title}", "ms", Goal(goal_ms), {RANKD: pauses},
                   note=f"longest {max(pauses):.0f} ms")


def experiments(lab: Lab) -> Experiments:
    measure = Failover(lab).measure
    return {"pause-killed": partial(measure, "killed", Process.kill, 100),
            "pause-frozen": partial(measure, "frozen", Process.freeze, 630),
            "pause-sigterm": partial(measure, "sent SIGTERM", Process.terminate, 50)}
