"""A real Redis, to compare rankd with."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from harness.address import Address
from harness.process import Process
from harness.sandbox import Sandbox
from harness.waiting import wait_for


def default_redis() -> str:
    # Debian's redis-tools has the server too: the program looks at the name that it is run by.
    return os.environ.get("REDIS_SERVER", "redis-check-rdb")


def start_redis(sandbox: Sandbox, address: Address, *flags: object, label: str = "redis",
                launcher: Sequence[str] = (), program: Path | None = None) -> Process:
    path = shutil.which(program or default_redis())
    assert path, "found no Redis: install redis-tools, or set REDIS_SERVER to a program"
    link = sandbox.directory / f"{label}-server"
    if not link.is_symlink():
        link.symlink_to(os.path.abspath(path))

    process = sandbox.spawn("--bind", address.host, "--port", address.port, "--save", "", *flags,
                            program=link, label=label, launcher=launcher)
    wait_for("Redis to listen", lambda: "Ready to accept connections" in process.output())
    return process
