"""Asks a node's HTTP port, with no proxy in between."""

import contextlib
import http.client
from pathlib import Path

from harness.address import Address
from harness.node import Node
from harness.sandbox import Sandbox
from harness.waiting import PATIENCE_S

PROMETHEUS = Path(__file__).parents[2] / "build" / "deps" / "prometheus"


def give_metrics_port(sandbox: Sandbox, node: Node) -> Address:
    address = node.flags["--metrics-listen"] = sandbox.address()
    return address


def fetch(address: Address, path: str, method: str = "GET") -> tuple[int, str]:
    with contextlib.closing(http.client.HTTPConnection(*address, timeout=PATIENCE_S)) as connection:
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def scrape(address: Address) -> dict[str, float]:
    """Each sample, by its name and labels."""
    samples = (line.rpartition(" ") for line in fetch(address, "/metrics")[1].splitlines())
    return {name: float(value) for name, _, value in samples if not name.startswith("#")}
