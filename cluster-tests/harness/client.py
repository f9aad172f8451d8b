"""One connection that gives replies as they came, and sends nothing twice unless told to."""

from collections.abc import Sequence
from typing import Any

import redis

from harness.address import Address
from harness.waiting import PATIENCE_S, wait_for

Command = Sequence[str | int | float]


class Client:
    """Raises redis.ConnectionError if the connection breaks."""

    def __init__(self, address: Address, timeout_s: float = PATIENCE_S) -> None:
        # Resends live in redis.Redis, a layer above. Connection is untyped in Debian's stubs.
        self._connection: Any = redis.Connection(
            address.host, address.port, socket_timeout=timeout_s, decode_responses=True)
        self._connection.connect()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.disconnect()

    def send(self, *commands: Command) -> None:
        self._connection.send_packed_command(self._connection.pack_commands(commands))

    def receive(self) -> Any:
        """The next reply. An error reply is returned, as a redis.ResponseError."""
        try:
            return self._connection.read_response()
        except redis.ResponseError as error:
            return error

    def pipeline(self, commands: Sequence[Command]) -> list[Any]:
        self.send(*commands)
        return [self.receive() for _ in commands]

    def attempt(self, *command: str | int | float) -> Any:
        return self.pipeline([command])[0]

    def call(self, *command: str | int | float) -> Any:
        """Like attempt(), but raises an error reply."""
        reply = self.attempt(*command)
        if isinstance(reply, redis.ResponseError):
            raise reply
        return reply

    def insist(self, *command: str | int | float) -> Any:
        """Like call(), but outlasts a short request timeout. The command must be safe to repeat."""
        [reply] = wait_for(f"an answer to {command[0]}", lambda: [
            reply for reply in [self.attempt(*command)] if not unavailable(reply)])
        if isinstance(reply, redis.ResponseError):
            raise reply
        return reply

    def scores(self, key: str) -> dict[str, float]:
        reply = self.call("ZRANGE", key, 0, -1, "WITHSCORES")
        return dict(zip(reply[::2], map(float, reply[1::2])))

    def info(self, section: str) -> dict[str, str]:
        lines = self.call("INFO", section).splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)


def error_code(reply: object) -> str | None:
    return str(reply).split()[0] if isinstance(reply, redis.ResponseError) else None


def unavailable(reply: object) -> bool:
    return error_code(reply) in ("TRYAGAIN", "TIMEOUT")


def raft_info(address: Address) -> dict[str, str]:
    """The fields of INFO raft without their prefix, or none if nothing listens there."""
    try:
        with Client(address) as client:
            fields = client.info("raft")
    except redis.ConnectionError:
        return {}
    return {name.removeprefix("raft_"): value for name, value in fields.items()}


def wait_until_serving(address: Address) -> None:
    """Waits until the node there listens, and then until a linearizable read gets through."""
    wait_for(f"{address} to listen", lambda: raft_info(address))
    with Client(address) as client:
        wait_for(f"{address} to serve", lambda: not unavailable(client.attempt("EXISTS", "key")))
