"""The recipes in the manual give the replies that it shows."""

import json
import re
import shlex
from pathlib import Path

from harness.cluster import Cluster

PAGE = Path(__file__).parents[2] / "docs" / "leaderboards.md"


def test_each_recipe_gives_the_replies_shown_whichever_node_runs_it(cluster: Cluster) -> None:
    recipes = PAGE.read_text().split("\n### ")[1:]
    assert recipes
    for number, recipe in enumerate(recipes):
        exchanges = re.findall(r"^    > (.*)\n    (.*)$", recipe, re.MULTILINE)
        assert len(exchanges) == recipe.count("\n    > ") > 0
        with cluster.nodes[number % len(cluster.nodes)].connect() as client:
            for command, reply in exchanges:
                assert client.call(*shlex.split(command)) == json.loads(reply), command
