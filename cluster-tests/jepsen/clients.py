"""Concurrent clients, which perform a workload's operations and record them."""

import itertools
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from random import Random

from harness.waiting import wait_for
from jepsen.history import Call, History
from jepsen.levels import Level
from jepsen.session import NoEffect, Session, Unknown
from jepsen.systems import System
from jepsen.workloads import Operation, Workload

# One of them only reads. Writers on a node that is cut off wait for their timeouts, and would let
# the moment for a stale read pass.
CLIENTS_PER_NODE = 3


class Clients:
    def __init__(self, system: System, workload: Workload, history: History, level: Level) -> None:
        self.surprises: list[str] = []  # replies that no fault explains
        self._system = system
        self._workload = workload
        self._history = history
        self._level = level
        self._processes = itertools.count()
        self._drawing = threading.Lock()
        self._stopping = threading.Event()

    def open(self) -> None:
        for operation in self._workload.opening():
            self._insist(self._system.serving()[0], itertools.repeat(operation))

    @contextmanager
    def running(self, rate: float, chance: Random) -> Iterator[None]:
        """Together the clients start at most about `rate` operations a second."""
        count = CLIENTS_PER_NODE * len(self._system.addresses)
        threads = [threading.Thread(target=self._work, daemon=True,
                                    args=(number, count / rate, Random(chance.random())))
                   for number in range(count)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            for thread in threads:
                thread.join()

    def finish(self, chance: Random) -> None:
        """With no fault in force, every node must take a write, and then give the final state."""
        last_key = self._workload.keys()[-1]
        for node in self._system.serving():
            self._insist(node, (self._workload.write(last_key, chance) for _ in itertools.count()))
        for key in self._workload.keys():
            for node in self._system.serving():
                for operation in self._workload.closing(key):
                    self._insist(node, itertools.repeat(operation))

    def _session(self, node: str, level: Level) -> Session:
        choice = [level.command()] if self._system.has_levels else []
        return Session(self._system.addresses[node], [*self._system.login, *choice])

    def _work(self, number: int, mean_pause_s: float, chance: Random) -> None:
        place, seat = divmod(number, CLIENTS_PER_NODE)
        process = next(self._processes)
        session = None
        while not self._stopping.wait(chance.uniform(0, 2 * mean_pause_s)):
            serving = self._system.serving()
            node = serving[place % len(serving)]
            if session is None or session.address != self._system.addresses[node]:
                if session:
                    session.close()
                session = self._session(node, self._level)
            with self._drawing:
                operation = self._workload.draw(chance, only_reads=seat == 0,
                                                looks_back=self._level.is_stale)
            if self._perform(process, node, session, operation).outcome == "info":
                process = next(self._processes)
        if session:
            session.close()

    def _insist(self, node: str, attempts: Iterator[Operation]) -> None:
        with closing(self._session(node, Level())) as session:
            def succeeds() -> bool:
                call = self._perform(next(self._processes), node, session, next(attempts),
                                     final=True)
                assert call.outcome == "ok" or not self.surprises, f"gave up on {node}"
                return call.outcome == "ok"

            wait_for(f"{node} to serve, with no fault in force", succeeds)

    def _perform(self, process: int, node: str, session: Session, operation: Operation,
                 final: bool = False) -> Call:
        call = Call(process, node, operation.f, operation.key, operation.argument, final=final)
        self._history.begin(call)
        try:
            call.outcome, call.result = "ok", operation.perform(session)
        except NoEffect as error:
            call.outcome, call.error = "fail", str(error)
        except Unknown as error:
            call.error = str(error)
        except Exception as error:  # an unexpected error reply, or a reply of the wrong shape
            call.error = f"{type(error).__name__}: {error}"
            self.surprises.append(f"{node} answered a {call.f} with {call.error}")
            session.close()
        self._history.end(call)
        return call
