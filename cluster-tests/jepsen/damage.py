"""Harm to the files of a node that is not running."""

from collections.abc import Callable
from pathlib import Path
from random import Random


def _written_size(content: bytes) -> int:
    """A new segment ends in zeros, which are not worth damaging."""
    return max(len(content.rstrip(b"\0")), 1)


def _flip(path: Path, chance: Random, last_bytes: int | None = None) -> str:
    content = bytearray(path.read_bytes())
    end = _written_size(content)
    offset = chance.randrange(max(end - (last_bytes or end), 0), end)
    content[offset] ^= 1 << chance.randrange(8)
    path.write_bytes(content)
    return f"a bit flipped at offset {offset}"


def _flip_near_the_end(path: Path, chance: Random) -> str:
    """In a log, this looks like a write that a power cut tore."""
    return _flip(path, chance, last_bytes=150)


def _truncate(path: Path, chance: Random) -> str:
    content = path.read_bytes()
    size = chance.randrange(_written_size(content))
    path.write_bytes(content[:size])
    return f"cut to {size} bytes"


def _delete(path: Path, chance: Random) -> str:
    path.unlink()
    return "deleted"


HARMS: list[Callable[[Path, Random], str]] = [_flip, _flip_near_the_end, _truncate, _delete]
SNAPSHOTS = "snapshot.[0-9]*"
FILE_PATTERNS = ["log.*", SNAPSHOTS, "rankd.state.[12]"]


class Damage:
    """Harms one file: most often the newest of its kind, which is surely in use."""

    def __init__(self, directory: Path, chance: Random) -> None:
        kinds = [sorted((path for path in directory.glob(pattern) if path.stat().st_size),
                        key=lambda path: path.stat().st_mtime_ns) for pattern in FILE_PATTERNS]
        files = chance.choice([files for files in kinds if files])
        self._path = chance.choice([*files, *files[-1:] * len(files)])
        self._original = self._path.read_bytes()
        self.description = f"{self._path.name} {chance.choice(HARMS)(self._path, chance)}"

    def undo(self) -> None:
        """Only for a node that refused to start, and so has done nothing since."""
        self._path.write_bytes(self._original)
