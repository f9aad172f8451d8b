"""Harm to a node's files. It needs their names, and nothing of their formats."""

import contextlib
import time
from collections.abc import Callable
from pathlib import Path
from random import Random

from harness.node import Node

SEGMENTS = "log.*"
SNAPSHOTS = "snapshot.[0-9]*"
FILE_KINDS = [SEGMENTS, SNAPSHOTS, "rankd.state.[12]"]
SMALLEST_WRITE = 112


def _written(content: bytes) -> range:
    """A new segment ends in zeros, which are not worth damaging."""
    return range(max(len(content.rstrip(b"\0")), 1))


def _flip(path: Path, offset: int) -> str:
    content = bytearray(path.read_bytes())
    content[offset] ^= 1 << offset % 8
    path.write_bytes(content)
    return f"with a bit flipped at offset {offset}"


def _truncate(path: Path, offset: int) -> str:
    path.write_bytes(path.read_bytes()[:offset])
    return f"cut to {offset} bytes"


def _delete(path: Path, offset: int) -> str:
    path.unlink()
    return "deleted"


HARMS: list[Callable[[Path, int], str]] = [_flip, _truncate, _delete]


def _segments(directory: Path) -> dict[Path, bytes]:
    contents = {}
    for path in directory.glob(SEGMENTS):
        with contextlib.suppress(FileNotFoundError):
            contents[path] = path.read_bytes()
    return contents


def _kill_and_find_last_write(node: Node) -> tuple[Path, range] | None:
    """Segments are reused, so only a look at what changes tells where the log ends."""
    before = _segments(node.directory)
    time.sleep(0.03)
    node.process.kill()
    if not (after := _segments(node.directory)):
        return None
    path = max(after)
    changed = [offset for offset, (old, new) in enumerate(zip(before.get(path, b""), after[path]))
               if old != new]
    return (path, range(max(changed[-1] - SMALLEST_WRITE, 0), changed[-1])) if changed else None


def _pick_file(directory: Path, chance: Random) -> Path:
    """Most often the newest of its kind, which is surely in use."""
    kinds = [sorted(path for path in directory.glob(pattern) if path.stat().st_size)
             for pattern in FILE_KINDS]
    files = chance.choice([files for files in kinds if files])
    return chance.choice([files[-1], chance.choice(files)])


class Damage:
    """Kills a node and harms one of its files.

    One time in three that is the last write to the log, which is the hard case: it looks torn by
    the crash, yet may have been acknowledged.
    """

    def __init__(self, node: Node, chance: Random) -> None:
        last_write = _kill_and_find_last_write(node)
        harm = chance.choice(HARMS)
        if last_write and chance.random() < 1 / 3:
            (self._path, offsets), harm = last_write, _flip
        else:
            self._path = _pick_file(node.directory, chance)
            offsets = _written(self._path.read_bytes())
        self.time = time.monotonic()
        self._original = self._path.read_bytes()
        self.description = f"{self._path.name} {harm(self._path, chance.choice(offsets))}"

    def undo(self) -> None:
        """Only for a node that gave its files up, and so has not written this one since."""
        self._path.write_bytes(self._original)
