"""Tests wait for conditions, never for a length of time."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Only a failing test waits this long, so it allows for sanitizers on a busy machine.
PATIENCE_S = 30.0


def wait_for(what: str, probe: Callable[[], T | None]) -> T:
    """Calls `probe` until it gives something true, and returns that."""
    deadline = time.monotonic() + PATIENCE_S
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {PATIENCE_S:.0f} s for {what}")
        time.sleep(0.01)
    return result
