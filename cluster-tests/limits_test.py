"""What a client sees when it asks for too much."""

import pytest
import redis

from harness.node import Node
from harness.sandbox import Sandbox


def test_a_command_that_is_too_large_gets_its_error_and_then_the_connection_ends(
        sandbox: Sandbox) -> None:
    client = Node(sandbox, "solo").start().connect()
    limit = 64 << 20
    assert f"the limit is {limit} bytes" in str(client.attempt("ZADD", "board", 1, "x" * limit))
    with pytest.raises(redis.ConnectionError):
        client.receive()
