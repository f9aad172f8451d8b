"""Settings from flags, variables and a file, as a running node reports them."""

import re
from pathlib import Path

from harness.client import wait_until_serving
from harness.node import Node, Place
from harness.sandbox import Sandbox

PAGE = Path(__file__).parents[2] / "docs" / "configuration.md"


def node_with_variables(sandbox: Sandbox, *variables: str) -> Node:
    return Node(sandbox, "a", place=Place(sandbox.address(), sandbox.address(),
                                          launcher=["env", *variables]))


def test_a_node_takes_settings_from_all_three_sources(sandbox: Sandbox) -> None:
    file = sandbox.directory / "rankd.ini"
    file.write_text("name = file\nzone = file\nZSET_MAX_LISTPACK_ENTRIES = 1\n",
                    encoding="utf-8-sig", newline="\r\n")
    node = node_with_variables(sandbox, f"RANKD_CONFIG={file}", "RANKD_NAME=variable",
                               "RANKD_ZONE=variable", "RANKD_PORT=tcp://10.0.0.1:6379").start()
    wait_until_serving(node.address)
    client = node.connect()
    assert client.call("CONFIG", "GET", "name", "zone", "zset-max-listpack-entries") == [
        "name", "a", "zone", "variable", "zset-max-listpack-entries", "1"]
    client.call("ZADD", "board", 1, "ada", 2, "bo")
    assert client.call("OBJECT", "ENCODING", "board") == "skiplist"
    assert "warning" not in node.process.output()


def test_a_misspelt_variable_is_pointed_out(sandbox: Sandbox) -> None:
    node = node_with_variables(sandbox, "RANKD_ZOEN=eu").start()
    assert "warning ignoring RANKD_ZOEN" in node.process.output()


def test_dev_keeps_variables_from_its_nodes(sandbox: Sandbox) -> None:
    (address,) = sandbox.consecutive_addresses(1)
    dev = sandbox.spawn("dev", launcher=[
        "env", "RANKD_NODES=1", f"RANKD_PORT={address.port}", "RANKD_JOIN=127.0.0.1:1"])
    wait_until_serving(address)
    assert dev.terminate() == 0


def test_the_manual_has_the_same_settings_as_help(sandbox: Sandbox) -> None:
    for subcommand in ("serve", "dev"):
        process = sandbox.spawn(subcommand, "--help")
        assert process.wait() == 0
        flags = re.findall(r"^  --(.*?)(?:  \(default (.*)\))?\n +(.*)", process.output(), re.M)
        assert flags
        row = "| `{}` | {} | {} |\n"
        table = "".join(row.format(flag.replace("|", r"\|"), default and f"`{default}`", text)
                        for flag, default, text in flags)
        assert f"|---|---|---|\n{table}\n" in PAGE.read_text() + "\n", table
