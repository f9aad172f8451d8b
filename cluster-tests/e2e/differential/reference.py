"""The Redis that rankd is compared with."""

from harness.client import Client
from harness.redis_server import start_redis
from harness.sandbox import Sandbox

Version = tuple[int, ...]


class Reference:
    def __init__(self, sandbox: Sandbox) -> None:
        self.address = sandbox.address()
        # Blocked clients time out on a tick, hence the rate.
        start_redis(sandbox, self.address, "--hz", 500)
        with Client(self.address) as client:
            version = client.info("server")["redis_version"]
        self.version: Version = tuple(map(int, version.split(".")))
