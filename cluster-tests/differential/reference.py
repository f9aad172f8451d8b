"""The Redis that rankd is compared with."""

import os
import shutil

from harness.client import Client
from harness.sandbox import Sandbox
from harness.waiting import wait_for

Version = tuple[int, ...]


class Reference:
    def __init__(self, sandbox: Sandbox) -> None:
        # Debian's redis-tools has the server too: the program looks at the name that it is run by.
        program = shutil.which(os.environ.get("REDIS_SERVER", "redis-check-rdb"))
        assert program, "found no Redis: install redis-tools, or set REDIS_SERVER to a program"
        link = sandbox.directory / "redis-server"
        link.symlink_to(os.path.abspath(program))

        self.address = sandbox.address()
        # Blocked clients time out on a tick, hence the rate.
        process = sandbox.spawn("--bind", self.address.host, "--port", self.address.port,
                                "--save", "", "--hz", 500, program=link, label="redis")
        wait_for("Redis to listen", lambda: "Ready to accept connections" in process.output())
        with Client(self.address) as client:
            version = client.call("INFO", "server").split("redis_version:")[1].split()[0]
        self.version: Version = tuple(map(int, version.split(".")))
