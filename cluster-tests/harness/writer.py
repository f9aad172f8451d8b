"""Background load that knows what it was promised."""

import itertools
import threading
from collections import Counter

import redis

from harness.address import Address
from harness.client import Client, error_code
from harness.waiting import wait_for

PIPELINE_DEPTH = 16


class Writer:
    """Pipelines ZINCRBY by 1 over the members of a key of its own, for the length of a `with`.

    A member's score must then be its acknowledged increments, plus at most those whose outcome is
    unknown. A broken connection ends the writing.
    """

    def __init__(self, address: Address, key: str, members: int = 1000,
                 member_bytes: int = 8) -> None:
        self.key = key
        self.acknowledged = 0
        self.errors: list[str] = []
        self._client = Client(address)
        self._members = itertools.cycle(f"{n:0{member_bytes}}" for n in range(members))
        self._at_least: Counter[str] = Counter()
        self._at_most: Counter[str] = Counter()
        self._wrong_replies: list[str] = []
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> "Writer":
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping.set()
        self._thread.join()

    def wait_for_more(self, writes: int = 10 * PIPELINE_DEPTH) -> None:
        goal = self.acknowledged + writes

        def reached() -> bool:
            assert self._thread.is_alive(), f"the writer of {self.key} ended: {self.errors[-3:]}"
            return self.acknowledged >= goal

        wait_for(f"{writes} more writes to {self.key}", reached)

    def check(self, client: Client) -> None:
        """After the writing, fails if `client` sees a write lost, doubled, or applied though
        refused."""
        assert not self._wrong_replies, self._wrong_replies[:3]
        scores = client.scores(self.key)
        for member in scores.keys() | self._at_most.keys():
            least, most = self._at_least[member], self._at_most[member]
            score = scores.get(member, 0)
            assert least <= score <= most, f"{self.key} {member} is {score}, not {least} to {most}"

    def _run(self) -> None:
        try:
            with self._client:
                while not self._stopping.is_set():
                    self._write_batch()
        except (redis.ConnectionError, redis.TimeoutError) as error:
            self.errors.append(repr(error))

    def _write_batch(self) -> None:
        members = list(itertools.islice(self._members, PIPELINE_DEPTH))
        self._at_most.update(members)
        self._client.send(*(("ZINCRBY", self.key, 1, member) for member in members))
        for member in members:
            self._record(member, self._client.receive())

    def _record(self, member: str, reply: str | redis.ResponseError) -> None:
        if isinstance(reply, redis.ResponseError):
            self.errors.append(str(reply))
            if error_code(reply) != "TIMEOUT":
                self._at_most[member] -= 1
            return
        self.acknowledged += 1
        self._at_least[member] += 1
        if not self._at_least[member] <= float(reply) <= self._at_most[member]:
            self._wrong_replies.append(f"increment {self._at_least[member]} of {member}: {reply}")
