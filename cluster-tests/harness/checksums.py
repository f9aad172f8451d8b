"""For making files and frames that a node must take for whole."""

import ctypes
import struct
from pathlib import Path


def checksum(data: bytes, seed: int = 0) -> int:
    function = ctypes.CDLL("libxxhash.so.0").XXH3_64bits_withSeed
    function.restype = ctypes.c_uint64
    return int(function(data, ctypes.c_size_t(len(data)), ctypes.c_uint64(seed)))


def words(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}Q", *numbers)


def set_word(path: Path, offset: int, value: int, block_size: int = 512, seed: int = 0) -> None:
    """In the block at the start of a file, whose last word is the checksum of the others."""
    data = path.read_bytes()
    block = data[:offset] + words(value) + data[offset + 8:block_size - 8]
    path.write_bytes(block + words(checksum(block, seed)) + data[block_size:])
