"""Whether a run passed: the checker's word on the history, and everything else that it needs."""

import json
import subprocess
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from jepsen.history import Call
from jepsen.levels import Level

LEAST_SUCCESSES = 20
LEAST_SUCCESS_RATE = 0.02
# An operation that was tried fewer times may have been unlucky.
FAIR_TRIAL = 8


@dataclass
class Verdict:
    history: str = "undecided"  # or valid, or invalid
    reason: str = ""
    witness: list[int] = field(default_factory=list)  # lines of the history
    problems: list[str] = field(default_factory=list)

    @property
    def word(self) -> str:
        return "failed" if self.problems and self.history != "invalid" else self.history


def check_history(checker: Path, model: str, level: Level, path: Path) -> Verdict:
    result = subprocess.run([checker, "--model", model, *level.checker_flags(), "--json", path],
                            text=True, capture_output=True)
    try:
        answer = json.loads(result.stdout)
    except ValueError:
        return Verdict(reason=result.stderr.strip() or f"{checker} ended with {result.returncode}")
    return Verdict(answer["verdict"], answer["reason"], answer["witness"])


def lack_of_progress(calls: Sequence[Call]) -> list[str]:
    """A system that refuses everything has a valid history, and must not pass for that."""
    tried = Counter(call.f for call in calls)
    succeeded = Counter(call.f for call in calls if call.outcome == "ok")
    if succeeded.total() < LEAST_SUCCESSES:
        return [f"only {succeeded.total()} of {tried.total()} operations succeeded"]
    return [f"only {succeeded[f]} of {count} {f} operations succeeded" for f, count in tried.items()
            if count >= FAIR_TRIAL and succeeded[f] < LEAST_SUCCESS_RATE * count]
