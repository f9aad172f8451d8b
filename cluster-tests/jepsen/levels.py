"""A read level, in the words of the command line, of a node and of the checker."""

import re
from typing import NamedTuple

from harness.client import Command


class Level(NamedTuple):
    name: str = "linearizable"
    bound_ms: int | None = None

    @classmethod
    def parse(cls, text: str) -> "Level":
        if text.lower() in ("linearizable", "local"):
            return cls(text.lower())
        if bound := re.fullmatch(r"bounded[: ]([1-9][0-9]{0,5})", text.lower()):
            return cls("bounded", int(bound[1]))
        raise ValueError(f"{text!r} is not linearizable, local or bounded:MS, with MS from 1 to "
                         "999999")

    def __str__(self) -> str:
        return f"{self.name} by {self.bound_ms} ms" if self.bound_ms else self.name

    @property
    def is_stale(self) -> bool:
        return self.name != "linearizable"

    def command(self) -> Command:
        return ["CONSISTENCY", self.name, *([self.bound_ms] if self.bound_ms else [])]

    def checker_flags(self) -> list[str]:
        return ["--staleness", str(self.bound_ms or "any")] if self.is_stale else []
