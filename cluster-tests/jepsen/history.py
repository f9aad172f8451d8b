"""What clients asked and were told, in order of time, and its form in Jepsen's EDN."""

import json
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

Outcome = Literal["ok", "fail", "info"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)


class Keyword(str):
    pass


def edn(value: object) -> str:
    match value:
        case None:
            return "nil"
        case Keyword():
            return f":{value}"
        case bool() | int() | float() | str():
            return json.dumps(value)
        case list() | tuple():
            return "[" + " ".join(map(edn, value)) + "]"
        case set():
            return "#{" + " ".join(map(edn, sorted(value))) + "}"
        case dict():
            return "{" + ", ".join(f"{edn(key)} {edn(item)}" for key, item in value.items()) + "}"
    raise TypeError(f"EDN has no form for {value!r}")


@dataclass(eq=False)
class Call:
    """An invocation and its completion. Times are in nanoseconds from the start of the run."""
    process: int
    node: str
    f: str
    key: int | None
    argument: object
    start: int = 0
    end: int = 0
    outcome: Outcome = "info"
    result: object = None
    error: str = ""
    final: bool = False  # made with no fault in force, and linearizable at any read level


@dataclass
class Episode:
    """One fault, from before it is injected until it is undone."""
    name: str
    detail: str = ""
    start: int = 0
    end: int = 0


class History:
    """Any thread may record. An event's time is read under the lock, so the order is true."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._origin = time.monotonic_ns()
        self._events: list[tuple[Call | Episode, bool]] = []

    def now(self) -> int:
        return time.monotonic_ns() - self._origin

    def begin(self, subject: Call | Episode) -> None:
        with self._lock:
            subject.start = subject.end = self.now()
            self._events.append((subject, True))

    def end(self, subject: Call | Episode) -> None:
        with self._lock:
            subject.end = self.now()
            self._events.append((subject, False))

    def calls(self) -> list[Call]:
        return [each for each, begins in self._events if begins and isinstance(each, Call)]

    def episodes(self) -> list[Episode]:
        return [each for each, begins in self._events if begins and isinstance(each, Episode)]

    def calls_at(self, line_numbers: list[int]) -> dict[Call, list[int]]:
        """Groups those lines of the file by the call that they belong to."""
        found: dict[Call, list[int]] = {}
        for number in sorted(line_numbers):
            subject, _ = self._events[number - 1]
            if isinstance(subject, Call):
                found.setdefault(subject, []).append(number)
        return found

    def write(self, path: Path) -> None:
        with path.open("w") as file:
            for index, (subject, begins) in enumerate(self._events):
                fields = _fields(subject, begins)
                fields |= {"time": subject.start if begins else subject.end, "index": index}
                print(edn({Keyword(name): value for name, value in fields.items()}), file=file)


def _fields(subject: Call | Episode, begins: bool) -> dict[str, object]:
    if isinstance(subject, Episode):
        return {"process": Keyword("nemesis"), "type": Keyword("info"),
                "f": Keyword(("start-" if begins else "stop-") + subject.name),
                "value": subject.detail}
    outcome = "invoke" if begins else subject.outcome
    fields: dict[str, object] = {
        "process": subject.process, "type": Keyword(outcome), "f": Keyword(subject.f),
        "value": subject.result if outcome == "ok" else subject.argument, "node": subject.node}
    if subject.key is not None:
        fields["key"] = subject.key
    if subject.final:
        fields["final?"] = True
    if subject.error and not begins:
        fields["error"] = subject.error
    return fields
