"""What a snapshot costs one node that is under pipelined random writes, and the restart from it."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

from bench.data import Collection, scattered
from bench.lab import CLIENTS, LONGEST_LOAD_S, PIPELINE, Lab, Load
from bench.rows import Experiments, Goal, Row
from bench.servers import RANKD, Peer, Rankd, Server, call
from harness.cluster import Cluster
from harness.node import Node

SAMPLE_S = 0.02


@dataclass(frozen=True)
class Costs:
    peak: float  # of resident memory, over that before
    longest_ms: float
    rate: float  # of writes, over the usual


class Shape:
    def __init__(self, lab: Lab, data: Collection, title: str) -> None:
        self._lab, self._data, self._title = lab, data, title
        self._depth = 64 if data.keys == 1 else 2048  # of the commands that fill it

    @cached_property
    def _rankd(self) -> Rankd:
        rankd = Rankd(Cluster(self._lab.sandbox, nodes=[Node(self._lab.sandbox, self._data.name)]))
        self._data.fill(self._lab, rankd, depth=self._depth)
        return rankd

    @cached_property
    def _servers(self) -> list[Server]:
        peers = [Peer(self._lab, program) for program in self._lab.settings.peers]
        for peer in peers:
            self._data.fill(self._lab, peer, depth=self._depth)
        return [self._rankd, *peers]

    def _writes(self, seconds: float = LONGEST_LOAD_S) -> Load:
        """They add nothing, so all growth is the snapshot's."""
        data = self._data
        return Load([f"ZADD {data.key} XX CH <random:1000000> {data.member}"], clients=CLIENTS,
                    depth=PIPELINE, seconds=seconds)

    @cached_property
    def _costs(self) -> Costs:
        lab, rankd = self._lab, self._rankd
        turn = self._writes(seconds=lab.settings.turn_s)
        lab.send(rankd.address, turn).check_found()
        call(rankd.address, "RAFT", "SNAPSHOT")  # so that none falls due in the next turn
        usual = lab.send(rankd.address, turn)
        rankd.settle()
        before = peak = rankd.occupied_bytes()
        with ThreadPoolExecutor() as pool, lab.sending(rankd.address, self._writes()) as load:
            snapshot = pool.submit(call, rankd.address, "RAFT", "SNAPSHOT")
            while not snapshot.done():
                peak = max(peak, rankd.occupied_bytes())
                time.sleep(SAMPLE_S)
            snapshot.result()
        return Costs(peak / before, load.outcome.longest_ms, load.outcome.rate / usual.rate)

    def _row(self, title: str, unit: str, goal: Goal, figure: float) -> Row:
        return Row(f"{title} during a snapshot of {self._title}", unit, goal, {RANKD: [figure]})

    def memory(self) -> Row:
        elements = self._data.keys * self._data.size
        return Row(f"Resident memory with {self._title}", "bytes each", Goal(1, peers="single"),
                   {each.name: [each.grown_bytes() / elements] for each in self._servers})

    def peak(self) -> Row:
        return self._row("Peak resident memory", "times that before", Goal(1.1), self._costs.peak)

    def wait(self) -> Row:
        return self._row("Longest wait", "ms", Goal(15), self._costs.longest_ms)

    def rate(self) -> Row:
        return self._row("Write rate", "of the usual", Goal(0.6, at_least=True), self._costs.rate)

    def restart(self) -> Row:
        """rankd's snapshot is the one that was taken under writes."""
        data = self._data
        assert self._costs
        seconds = {RANKD: [self._rankd.restart_as_it_is(data.last_key, data.size)]}
        seconds |= {peer.name: [peer.restart(data.last_key, data.size)]
                    for peer in self._servers[1:]}
        return Row(f"Restart with {self._title}", "s", Goal(1, peers="single"), seconds)


def experiments(lab: Lab) -> Experiments:
    members = lab.settings.large
    rows: dict[str, Callable[[], Row]] = {}
    for suffix, share in ("-tenth", 10), ("", 1):
        size, keys = members // share, members * 2 // 5 // share
        for name, data, title in (
                ("set", scattered(f"set{suffix}", size), f"a set of {size:,}"),
                ("keys", scattered(f"key{suffix}", 1, keys), f"{keys:,} tiny keys")):
            shape = Shape(lab, data, title)
            own = {"memory": shape.memory, "peak": shape.peak, "wait": shape.wait,
                   "rate": shape.rate, "restart": shape.restart}
            rows |= {f"{name}{suffix}/{row}": run for row, run in own.items()
                     if share == 1 or row == "wait"}
    return rows
