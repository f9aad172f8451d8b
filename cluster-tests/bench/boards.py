"""What a live game asks of boards: exact scores, rows with data, and the work that time brings."""

import itertools
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import cast

from bench.data import PAIRS_PER_COMMAND, Collection, scattered
from bench.lab import CLIENTS, PIPELINE, Failure, Lab, Load, Outcome
from bench.large import PROBE
from bench.rows import Experiments, Goal, Row
from bench.servers import LONG_COMMAND_S, RANKD, Peer, Rankd, Server, call, wait_for_members
from bench.turns import Measure, compare
from harness.client import Client, unavailable
from harness.cluster import Cluster
from harness.node import Node

DATA = "avatar:<#random:1000000000000>:level-up-now"  # 32 bytes
# Rates, in members a second, that a slow machine still reaches. They set how far off an event is.
SLOW_INCREMENTS = 40_000
SLOW_DEADLINES = 100_000


class Boards:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._size = size = lab.settings.members
        self._plain = scattered("plain", size)
        self._fields = Collection("fields", size, f"<random:{size}>,<random:1000>",
                                  board="FIELDS 2 DESC ASC")

    @cached_property
    def _rankd(self) -> Rankd:
        return Rankd(Cluster(self._lab.sandbox))

    def _submit_all(self, rankd: Rankd, data: Collection, options: str = "") -> None:
        if data.board:
            call(rankd.address, "LB.CREATE", data.name, *data.board.split())
        submit = f"LB.SUBMIT {data.name} SET {data.score} {data.prefix}<#next:{data.size}>"
        self._lab.send(rankd.address, Load([f"{submit} {options}".strip()], clients=4, depth=200,
                                           operations=data.size))
        wait_for_members(rankd.address, data.name, data.size)
        rankd.settle()

    # ---- Exact scores and rows ----

    def _submit_rate(self, data: Collection) -> float:
        outcome = self._lab.send(self._rankd.address, Load(
            [f"LB.SUBMIT {data.name} SET {data.score} {data.member}"], clients=CLIENTS,
            depth=PIPELINE, seconds=self._lab.settings.turn_s))
        self._rankd.settle()
        return outcome.rate

    def submit(self) -> Row:
        for data in self._plain, self._fields:
            self._submit_all(self._rankd, data)
        ratios = [self._submit_rate(self._fields) / self._submit_rate(self._plain)
                  for _ in range(self._lab.settings.rounds)]
        call(self._rankd.address, "FLUSHALL")
        return Row("Submits to a board of two fields", "of the plain rate",
                   Goal(0.7, at_least=True), {RANKD: ratios})

    def _bytes_a_member(self, data: Collection) -> float:
        node = Node(self._lab.sandbox, data.name)
        rankd = Rankd(Cluster(self._lab.sandbox, nodes=[node]))
        self._submit_all(rankd, data)
        grown = rankd.grown_bytes()
        node.process.terminate()
        return grown / data.size

    def memory(self) -> Row:
        plain, fields = self._bytes_a_member(self._plain), self._bytes_a_member(self._fields)
        return Row("Resident memory of two fields, beyond a plain set's", "bytes a member",
                   Goal(12), {RANKD: [fields - plain]}, note=f"{fields:.1f} against {plain:.1f}")

    def top(self) -> Row:
        lab, rows = self._lab, scattered("rows", self._size)
        self._submit_all(self._rankd, rows, f"DATA {DATA}")
        commands = {RANKD: [f"LB.TOP {rows.name} 0 100 WITHDATA"]}
        peers = [Peer(lab, program) for program in lab.settings.peers]
        for data in rows, Collection("data", self._size, DATA, hash=True):
            data.fill_all(lab, peers)
        for peer in peers:
            best = cast(list[str], call(peer.address, "ZREVRANGE", rows.name, 0, 99))
            commands[peer.name] = [f"ZREVRANGE {rows.name} 0 99 WITHSCORES",
                                   f"HMGET data {' '.join(best)}"]

        def read(server: Server) -> Outcome:
            outcome = lab.send(server.address, Load(commands[server.name], clients=CLIENTS,
                                                    depth=PIPELINE, seconds=lab.settings.turn_s))
            outcome.check_found()
            return outcome

        row = compare("Top 100 with data", Measure.CPU, Goal(1 / 3, peers="single"),
                      [self._rankd, *peers], lab.settings.rounds, read)
        call(self._rankd.address, "FLUSHALL")
        return row

    # ---- The work of time. Each event fills a key, and says from when to when it will empty. ----

    def period_end(self, data: Collection) -> tuple[float, float]:
        data.fill(self._lab, self._rankd)
        end = math.ceil(time.time() + 1 + self._size / 1e6)
        call(self._rankd.address, "LB.CREATE", data.name, "EVERY", "1d", "FROM", end)
        return end, end

    def window_slide(self, data: Collection) -> tuple[float, float]:
        """With two increments each, every member first moves and then goes."""
        window_s = 2 + self._size // SLOW_INCREMENTS
        call(self._rankd.address, "LB.CREATE", data.name, "WINDOW", f"{window_s}s")
        start = time.time()
        increment = f"ZINCRBY {data.name} <random:1000+1> {data.prefix}<#next:{data.size}>"
        self._lab.send(self._rankd.address,
                       Load([increment], clients=4, depth=400, operations=2 * data.size))
        return start + window_s, time.time() + window_s * 61 / 60

    def expiry(self, data: Collection) -> tuple[float, float]:
        data.fill(self._lab, self._rankd)
        end = math.ceil(time.time() + 1 + self._size / SLOW_DEADLINES)
        members = f" {data.prefix}<#next:{data.size}>" * PAIRS_PER_COMMAND
        self._lab.send(self._rankd.address, Load(
            [f"ZEXPIREAT {data.name} {end} MEMBERS {PAIRS_PER_COMMAND}{members}"], clients=2,
            depth=8, operations=math.ceil(data.size / PAIRS_PER_COMMAND)))
        return end, end

    def _keep_busy(self, key: str, done: threading.Event) -> str:
        """Its commands wait for the key's work, and may time out, which rankd-load cannot bear."""
        longest_s, refusals = 0.0, 0
        with Client(self._rankd.address, LONG_COMMAND_S) as client:
            for command in itertools.cycle([f"ZINCRBY {key} 1 busy", f"LB.TOP {key} 0 10"]):
                start = time.monotonic()
                refusals += unavailable(client.attempt(*command.split()))
                longest_s = max(longest_s, time.monotonic() - start)
                if done.wait(0.001):
                    break
        return f"that client waited up to {longest_s * 1000:.0f} ms, with {refusals} timeouts"

    def wait(self, title: str, event: Callable[[Collection], tuple[float, float]],
             busy: bool = False) -> Row:
        data, address, done = scattered("big", self._size), self._rankd.address, threading.Event()
        start, end = event(data)
        self._rankd.settle()
        wait_for_members(address, data.name, data.size)
        time.sleep(max(start - 0.5 - time.time(), 0))
        with ThreadPoolExecutor() as pool, self._lab.sending(address, PROBE) as probe:
            if time.time() >= start:
                raise Failure("the work fell due before the probe ran: the machine is too slow")
            client = pool.submit(self._keep_busy, data.name, done) if busy else None
            try:
                time.sleep(max(end + 0.1 - time.time(), 0))
                wait_for_members(address, data.name, int(busy))
                time.sleep(self._lab.settings.turn_s)  # memory is freed afterwards
            finally:
                done.set()
        call(address, "FLUSHALL")
        title += ", and a client uses that key" * busy
        return Row(f"Longest wait for other keys while {title}", "ms", Goal(20),
                   {RANKD: [probe.outcome.longest_ms]}, note=client.result() if client else "")


def experiments(lab: Lab) -> Experiments:
    suite = Boards(lab)
    slide = partial(suite.wait, "a window slides", suite.window_slide)
    expiry = partial(suite.wait, "all members expire at once", suite.expiry)
    return {"boards/memory": suite.memory, "boards/submit": suite.submit, "boards/top": suite.top,
            "boards/close": partial(suite.wait, "a period closes", suite.period_end),
            "boards/slide": slide, "boards/slide-busy": partial(slide, busy=True),
            "boards/expire": expiry, "boards/expire-busy": partial(expiry, busy=True)}
