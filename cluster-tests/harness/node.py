"""One `rankd serve`: a command line and a data directory, which outlive its processes."""

import contextlib
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from harness.address import LOOPBACK, Address
from harness.client import Client, raft_info
from harness.process import Process
from harness.sandbox import Sandbox
from harness.waiting import wait_for


class Place(NamedTuple):
    """Where a node listens, and the launcher that gets its process there."""
    address: Address
    peer_address: Address
    launcher: Sequence[str] = ()


class Node:
    process: Process  # the latest

    def __init__(self, sandbox: Sandbox, name: str, peer_host: str = LOOPBACK, *,
                 place: Place | None = None, binary: Path | None = None) -> None:
        self.name = name
        self.binary = binary  # for the next process, if not the sandbox's
        self.directory = sandbox.directory / name
        self.address, self.peer_address, self._launcher = (
            place or Place(sandbox.address(), sandbox.address(peer_host)))
        self.flags: dict[str, object] = {  # a switch has the value True
            "--name": name,
            "--dir": self.directory,
            "--listen": self.address,
            "--peer-listen": self.peer_address,
        }
        self.environment: dict[str, str] = {}  # for the next process, on top of the test's
        self.may_found = True  # alone, at its first start; never after that
        self._sandbox = sandbox

    def __repr__(self) -> str:
        return f"node {self.name}"

    def _init_if_lone_founder(self) -> None:
        """The released binary neither has that step nor needs it."""
        directory = self._sandbox.directory / str(self.flags.get("--dir", "rankd-data"))
        has_peer_address = self.flags.keys() & {"--peer-listen", "--peer-advertise", "--cluster"}
        is_alone = "--join" not in self.flags and "," not in str(self.flags.get("--cluster"))
        if (self.may_found and has_peer_address and is_alone and self.binary is None
                and not (directory.exists() and any(directory.iterdir()))):
            subprocess.run([self._sandbox.binary, "init", "--dir", directory], capture_output=True)
        self.may_found = False

    def spawn(self) -> Process:
        self._init_if_lone_founder()
        words = [word for flag in self.flags.items() for word in flag if word is not True]
        settings = [f"{name}={value}" for name, value in self.environment.items()]
        self.process = self._sandbox.spawn("serve", *words, label=self.name, program=self.binary,
                                           launcher=(*self._launcher, "env", *settings))
        return self.process

    def start(self) -> "Node":
        """Spawns the node and waits until it answers, which it does with or without a cluster."""
        self.spawn()
        wait_for(f"{self} to listen", self.info)
        return self

    def wipe(self) -> None:
        assert not self.process.running()
        shutil.rmtree(self.directory)

    def connect(self) -> Client:
        return self._sandbox.connect(self.address)

    def info(self) -> dict[str, str]:
        assert self.process.running(), f"{self} has ended"
        return raft_info(self.address)

    def figure(self, field: str) -> int:
        return int(self.info()[field])

    def disk_bytes(self) -> int:
        total = 0
        for path in self.directory.rglob("*"):
            with contextlib.suppress(FileNotFoundError):
                total += path.stat().st_size
        return total
