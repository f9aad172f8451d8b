"""Everything that one test starts, so that all of it is ended and checked afterwards."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from harness.address import LOOPBACK, Address, reserve_port
from harness.client import Client
from harness.process import Process


class Sandbox:
    def __init__(self, binary: Path, directory: Path) -> None:
        self.directory = directory
        self.resources = contextlib.ExitStack()
        self.binary = binary
        self._processes: list[Process] = []

    def address(self, host: str = LOOPBACK) -> Address:
        holder = self.resources.enter_context(reserve_port(host))
        return Address(host, holder.getsockname()[1])

    def consecutive_addresses(self, count: int) -> list[Address]:
        for _ in range(100):
            first = self.address().port
            ports = range(first, first + count)
            with contextlib.suppress(OSError, OverflowError):
                for port in ports[1:]:
                    self.resources.enter_context(reserve_port(LOOPBACK, port))
                return [Address(LOOPBACK, port) for port in ports]
        raise AssertionError(f"found no {count} free ports in a row")

    def spawn(self, *arguments: object, label: str = "rankd", program: Path | None = None,
              launcher: Sequence[str] = ()) -> Process:
        """Starts the binary, or another program, in the sandbox's directory.

        A launcher is a command that prepares a process and then becomes the program.
        """
        log = self.directory / f"{len(self._processes)}-{label}.log"
        command = [str(word) for word in (*launcher, program or self.binary, *arguments)]
        self._processes.append(Process(command, log))
        return self._processes[-1]

    def connect(self, address: Address) -> Client:
        return self.resources.enter_context(Client(address))

    def finish(self) -> list[str]:
        """Ends everything, and returns what went wrong in the life of each process."""
        with self.resources:
            faults = [fault for process in self._processes for fault in process.finish()]
        return faults

    def close(self) -> None:
        """Fails if any process crashed. pytest shows the printed logs only for a failed test."""
        faults = self.finish()
        for process in self._processes:
            print(process.report())
        assert not faults, "\n".join(faults)
