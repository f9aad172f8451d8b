"""Clocks that a test can step under a running node."""

from harness.node import Node
from harness.preload import Preload
from harness.sandbox import Sandbox


class ClockedNode(Node):
    """Its clocks keep their offsets from one process to the next."""

    def __init__(self, sandbox: Sandbox, name: str) -> None:
        super().__init__(sandbox, name)
        self._preload = Preload(self)
        self._skipped_s = 0

    def set_wall_clock(self, error_s: int) -> None:
        self._preload.set("wall-error", error_s)

    def skip(self, seconds: int) -> None:
        """Moves the wall clock and the monotonic one, as if that much time had passed."""
        self._skipped_s += seconds
        self._preload.set("skipped", self._skipped_s)
