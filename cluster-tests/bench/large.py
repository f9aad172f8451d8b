"""Memory, restarts and stalls with one very large set."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

from bench.data import PAIRS_PER_COMMAND, scattered
from bench.lab import Lab, Load
from bench.rows import Experiments, Goal, Row
from bench.servers import RANKD, Peer, Rankd, Server, call, wait_for_members
from harness.cluster import Cluster
from harness.node import Node

# A client that notices a stall of writes or of reads, and adds little load of its own.
PROBE = Load(["ZINCRBY probe 1 member", "ZSCORE probe member"], rest_ms=1)


class Large:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._set = scattered("large", lab.settings.large)
        self._size = f"{self._set.size:,}"

    @cached_property
    def _empty_rankd(self) -> Rankd:
        return Rankd(Cluster(self._lab.sandbox))

    @cached_property
    def _rankd(self) -> Rankd:
        self._set.fill(self._lab, self._empty_rankd)
        return self._empty_rankd

    @cached_property
    def _servers(self) -> list[Server]:
        peers = [Peer(self._lab, program) for program in self._lab.settings.peers]
        self._set.fill_all(self._lab, peers)
        return [self._rankd, *peers]

    def _stall(self, title: str, rankd: Rankd, event: Callable[[], object]) -> Row:
        with self._lab.sending(rankd.address, PROBE) as probe:
            event()
            # Some of the work, such as freeing memory, follows the reply.
            time.sleep(self._lab.settings.turn_s)
            rankd.settle()
        return Row(f"Longest stall while a set of {self._size} {title}", "ms", Goal(50),
                   {RANKD: [probe.outcome.longest_ms]})

    def stall_grow(self) -> Row:
        return self._stall("grows", self._empty_rankd, lambda: self._rankd)

    def stall_snapshot(self) -> Row:
        return self._stall("is snapshotted", self._rankd,
                           lambda: call(self._rankd.address, "RAFT", "SNAPSHOT"))

    def stall_join(self) -> Row:
        node = Node(self._lab.sandbox, "d")
        node.flags |= {"--join": self._rankd.cluster.leader().peer_address, "--role": "replica"}
        row = self._stall("is sent to a new node", self._rankd, lambda: wait_for_members(
            node.start().address, self._set.name, self._set.size))
        call(self._rankd.address, "RAFT", "REMOVE", node.name)
        node.process.wait()
        return row

    def stall_delete(self) -> Row:
        return self._stall("is deleted", self._rankd,
                           lambda: call(self._rankd.address, "DEL", self._set.name))

    def _memory(self, title: str, bound: float) -> Row:
        return Row(title, "bytes a member", Goal(bound, peers="single"),
                   {each.name: [each.grown_bytes() / self._set.size] for each in self._servers})

    def memory(self) -> Row:
        return self._memory(f"Resident memory at {self._size} members", 0.5)

    def memory_updated(self) -> Row:
        updates = 2 * self._set.size
        pairs = f" {self._set.score} {self._set.member}" * PAIRS_PER_COMMAND
        load = Load([f"ZADD {self._set.name} CH{pairs}"], clients=2, depth=8,
                    operations=updates // PAIRS_PER_COMMAND)

        def update(server: Server) -> None:
            self._lab.send(server.address, load).check_found()
            server.settle()

        with ThreadPoolExecutor() as pool:
            list(pool.map(update, self._servers))
        return self._memory(f"Resident memory after {updates:,} updates", 0.6)

    def restart(self) -> Row:
        return Row(f"Restart from a snapshot of {self._size} members", "s",
                   Goal(0.5, peers="single"),
                   {server.name: [server.restart(self._set.name, self._set.size)]
                    for server in self._servers})


def experiments(lab: Lab) -> Experiments:
    """A restart packs the data anew, so it follows the rows about memory."""
    suite = Large(lab)
    return {"stall-grow": suite.stall_grow, "memory": suite.memory,
            "memory-updated": suite.memory_updated, "stall-snapshot": suite.stall_snapshot,
            "restart": suite.restart, "stall-join": suite.stall_join,
            "stall-delete": suite.stall_delete}
