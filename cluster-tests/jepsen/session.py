"""A client's connection, which sorts every mishap into "no effect" and "unknown"."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import redis

from harness.address import Address
from harness.client import Client, Command, error_code

# Longer than most faults, so that what a node says after a pause is heard and checked.
CLIENT_TIMEOUT_S = 6.0


class NoEffect(Exception):
    """The operation did not and never will take effect."""


class Unknown(Exception):
    """The operation may take effect, now or at any later time."""


def connect(address: Address, greeting: Sequence[Command],
            timeout_s: float = CLIENT_TIMEOUT_S) -> Client:
    with ExitStack() as on_failure:
        client = on_failure.enter_context(Client(address, timeout_s))
        for command in greeting:
            client.call(*command)
        on_failure.pop_all()
    return client


class Session:
    """Connects when needed, and never sends a command twice.

    The connection is kept after an error reply, so that a late or stray reply would be noticed.
    An error that no fault explains is raised as it came.
    """

    def __init__(self, address: Address, greeting: Sequence[Command]) -> None:
        """Each connection begins with the commands of `greeting`."""
        self.address = address
        self._greeting = greeting
        self._client: Client | None = None

    def close(self) -> None:
        if self._client:
            self._client.close()
        self._client = None

    def write(self, *commands: Command) -> Any:
        """Pipelines commands of which only the last can take effect, and gives its reply."""
        try:
            self._client = self._client or connect(self.address, self._greeting)
        except (redis.ConnectionError, redis.TimeoutError):
            raise NoEffect("cannot connect")
        try:
            replies = self._client.pipeline(commands)
        except (redis.ConnectionError, redis.TimeoutError) as error:
            self.close()
            raise Unknown("no reply" if isinstance(error, redis.TimeoutError)
                          else "connection lost")
        for reply in reversed(replies):
            _raise_if_error(reply)
        return replies[-1]

    def read(self, *commands: Command) -> Any:
        """Like write(), for commands that change no data whatever becomes of them."""
        try:
            return self.write(*commands)
        except Unknown as error:
            raise NoEffect(*error.args)


def _raise_if_error(reply: object) -> None:
    if error_code(reply) == "TIMEOUT":
        raise Unknown("TIMEOUT")
    if error_code(reply) == "TRYAGAIN":
        raise NoEffect("TRYAGAIN")
    # These are what a Redis primary says once it has been made a replica.
    if isinstance(reply, (redis.ReadOnlyError, redis.exceptions.ExecAbortError)):
        raise NoEffect("refused")
    if error_code(reply) == "UNBLOCKED":
        raise NoEffect("UNBLOCKED")
    if isinstance(reply, redis.ResponseError):
        raise reply
