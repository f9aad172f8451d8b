"""`rankd dev`, the local cluster."""

import re
import socket

import psutil
import pytest

from harness.address import Address
from harness.client import raft_info, wait_until_serving
from harness.process import Process
from harness.sandbox import Sandbox
from harness.waiting import wait_for


def spawn_dev(sandbox: Sandbox, addresses: list[Address]) -> Process:
    return sandbox.spawn("dev", "--nodes", len(addresses), "--port", addresses[0].port,
                         "--dir", sandbox.directory / "dev")


def start_dev(sandbox: Sandbox, addresses: list[Address]) -> Process:
    dev = spawn_dev(sandbox, addresses)
    wait_for("a command to try", lambda: "redis-cli" in dev.output() or not dev.running())
    assert dev.running()
    for address in addresses:
        wait_until_serving(address)
    return dev


def node_at(dev: Process, address: Address) -> psutil.Process:
    node, = (child for child in dev.children()
             if any(each.laddr == address for each in child.connections()))
    return node


@pytest.mark.parametrize("count", [1, 3, 5])
def test_it_prints_the_address_and_pid_of_each_node(sandbox: Sandbox, count: int) -> None:
    addresses = sandbox.consecutive_addresses(count)
    dev = start_dev(sandbox, addresses)
    for address in addresses:
        pid = node_at(dev, address).pid
        assert any(str(address) in line and re.search(rf"\b{pid}\b", line)
                   for line in dev.output().splitlines())
    sandbox.connect(addresses[0]).call("ZADD", "board", 1, "ada")
    assert sandbox.connect(addresses[-1]).scores("board") == {"ada": 1}


def test_it_keeps_running_when_the_leader_is_killed(sandbox: Sandbox) -> None:
    addresses = sandbox.consecutive_addresses(3)
    dev = start_dev(sandbox, addresses)
    leader = wait_for("a leader", lambda: next(
        (address for address in addresses if raft_info(address)["role"] == "leader"), None))
    client = sandbox.connect(next(address for address in addresses if address != leader))
    client.call("ZINCRBY", "board", 1, "ada")

    node = node_at(dev, leader)
    node.kill()
    wait_for("rankd dev to reap the node", lambda: not node.is_running())
    assert client.call("ZINCRBY", "board", 1, "ada") == "2"
    assert dev.running()


def test_ctrl_c_stops_the_nodes_and_the_next_run_has_their_data(sandbox: Sandbox) -> None:
    addresses = sandbox.consecutive_addresses(3)
    dev = start_dev(sandbox, addresses)
    nodes = [node_at(dev, address) for address in addresses]
    sandbox.connect(addresses[0]).call("ZADD", "board", 1, "ada")
    assert dev.press_ctrl_c() == 0
    assert [node for node in nodes if node.is_running()] == []

    start_dev(sandbox, addresses)
    assert sandbox.connect(addresses[1]).scores("board") == {"ada": 1}


def test_a_busy_port_stops_it_and_leaves_no_node_behind(sandbox: Sandbox) -> None:
    first, busy, last = addresses = sandbox.consecutive_addresses(3)
    with socket.create_server(busy):
        dev = spawn_dev(sandbox, addresses)
        assert dev.wait() != 0
    assert str(busy.port) in dev.output()
    assert raft_info(first) == raft_info(last) == {}


def test_a_directory_of_other_files_gets_one_line_and_is_left_alone(sandbox: Sandbox) -> None:
    directory = sandbox.directory / "dev"
    directory.mkdir()
    (directory / "thesis.txt").touch()
    dev = spawn_dev(sandbox, sandbox.consecutive_addresses(3))
    assert dev.wait() != 0
    line, = dev.output().splitlines()
    assert str(directory) in line
    assert [path.name for path in directory.iterdir()] == ["thesis.txt"]
