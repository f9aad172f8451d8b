"""The manual keeps up with the product."""

import re
from pathlib import Path

from harness.node import Node
from harness.sandbox import Sandbox

PAGE = Path(__file__).parents[2] / "docs" / "commands.md"


def test_the_tables_of_commands_list_exactly_those_that_a_node_has(sandbox: Sandbox) -> None:
    offered = set()
    for command in Node(sandbox, "a").start().connect().call("COMMAND"):
        name, arity, subcommands = command[0], command[1], command[9]
        if not subcommands or arity == -1:
            offered.add(name)
        offered |= {each[0] for each in subcommands if not each[0].endswith("|help")}

    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", PAGE.read_text(), re.MULTILINE))
    documented = {name.lower().replace(" ", "|") for name in re.findall("`(.*?)`", first_cells)}
    assert documented == offered
