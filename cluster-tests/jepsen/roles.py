"""Who led when, by each node's own account."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import redis

from jepsen.history import History
from jepsen.session import connect
from jepsen.systems import Status, System

POLL_S = 0.05
SILENCE_S = 0.4
SILENT = "silent"


class Sighting(NamedTuple):
    time: int
    status: Status


class Roles:
    def __init__(self, system: System, history: History) -> None:
        self.changes = {node: [Sighting(0, Status(SILENT))] for node in system.addresses}
        self._system = system
        self._history = history
        self._stopping = threading.Event()

    @contextmanager
    def watching(self) -> Iterator[None]:
        threads = [threading.Thread(target=self._watch, args=(node,), daemon=True)
                   for node in self.changes]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            for thread in threads:
                thread.join()

    def leader(self) -> str:
        """The node that leads, or if none does, the one that is furthest ahead in terms."""
        def claim(node: str) -> tuple[bool, int]:
            status = self.changes[node][-1].status
            return status.role == "leader", status.term

        return max(self.changes, key=claim)

    def snapshots_seen(self) -> int:
        return sum(len({each.status.snapshot_index for each in changes} - {0})
                   for changes in self.changes.values())

    def _watch(self, node: str) -> None:
        while not self._stopping.is_set():
            asked = self._history.now()
            with suppress(redis.RedisError), \
                    connect(self._system.addresses[node], self._system.login, SILENCE_S) as client:
                while True:
                    self._note(node, Sighting(asked, self._system.status(client)))
                    if self._stopping.wait(POLL_S):
                        return
                    asked = self._history.now()
            self._note(node, Sighting(asked, Status(SILENT)))
            self._stopping.wait(POLL_S)

    def _note(self, node: str, sighting: Sighting) -> None:
        if sighting.status != self.changes[node][-1].status:
            self.changes[node].append(sighting)
