"""Changes a node's calls into the C library, through preload.c, which `make preload` builds."""

import contextlib
import ipaddress
import os
from collections.abc import Iterator
from pathlib import Path

from harness.node import Node

HANG_MS = 10**9


class Preload:
    """Takes effect from the node's next start. The controls can be changed at any time."""

    def __init__(self, node: Node) -> None:
        library = Path(os.environ.get("PRELOAD_LIBRARY",
                                      Path(__file__).parents[2] / "build" / "preload.so"))
        assert library.exists(), f"found no {library}: run 'make preload'"
        self._controls = node.directory.with_name(f"{node.name}-controls")
        self._controls.mkdir()
        node.environment |= {
            "LD_PRELOAD": str(library.resolve()),
            "PRELOAD_CONTROLS": str(self._controls),
            # ASan wants to be the first library, which matters only to one that replaces malloc().
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        }

    def set(self, control: str, value: int) -> None:
        draft = self._controls / "draft"
        draft.write_text(str(value))
        draft.replace(self._controls / control)

    def resolve(self, name: str, ip: str | None) -> None:
        """The node knows no other names. With None it forgets this one."""
        self.set(f"name-{name}", int(ipaddress.IPv4Address(ip or 0)))

    @contextlib.contextmanager
    def delaying(self, control: str, delay_ms: int = HANG_MS) -> Iterator[None]:
        """Calls that are still waiting at the end of the `with` go on at once."""
        self.set(control, delay_ms)
        try:
            yield
        finally:
            self.set(control, 0)
