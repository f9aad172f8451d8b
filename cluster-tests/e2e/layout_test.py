"""The source keeps to the layers that docs/architecture.md describes."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[2]
LAYERS = ["keyspace", "commands", "scripting", "machine", "clients", "admin", "server", "cli",
          "tools"]
REPLICATED = LAYERS[:4]


def sources(*folders: str) -> list[Path]:
    found = [path.relative_to(ROOT) for folder in folders
             for path in (ROOT / folder).rglob("*.[ch]")
             if "tests" not in str(path.parent.relative_to(ROOT))]
    assert found
    return found


def includes(path: Path) -> list[Path]:
    return [Path(name) for name in re.findall(r'#include "(.*)"', (ROOT / path).read_text())]


def test_a_folder_of_the_node_includes_only_those_below_it() -> None:
    assert {path.parts[1] for path in sources("node") if len(path.parts) > 2} == set(LAYERS)
    upward = [(path, header) for level, layer in enumerate(LAYERS)
              for path in sources(f"node/{layer}") for header in includes(path)
              if header.parts[0] == "node" and header.parts[1] in LAYERS[level + 1:]]
    assert upward == []


def test_no_module_of_the_node_includes_itself_by_way_of_others() -> None:
    graph: TopologicalSorter[Path] = TopologicalSorter()
    for path in sources("node"):
        module = path.with_suffix("")
        graph.add(module, *{header.with_suffix("") for header in includes(path)} - {module})
    graph.prepare()


def test_no_folder_of_replication_includes_itself_by_way_of_others() -> None:
    graph: TopologicalSorter[Path] = TopologicalSorter()
    for path in sources("replication"):
        graph.add(path.parent, *{header.parent for header in includes(path)} - {path.parent})
    graph.prepare()


def test_logged_commands_have_no_way_to_a_clock_or_to_the_cluster() -> None:
    forbidden = re.compile(r"wall_[mu]s|monotonic_ms|applier_|clock_gettime|<time\.h>|<uv\.h>")
    assert [path for path in sources(*(f"node/{layer}" for layer in REPLICATED))
            if forbidden.search((ROOT / path).read_text())] == []


def test_data_changes_only_through_the_primitives_of_the_keyspace() -> None:
    change = re.compile(r"\b(zset_(upsert|remove\w*|set_ties|detach|free)"
                        r"|fields_(put|erase|unpack|free)|database_note_write)\(")
    assert [path for path in sources("node")
            if path.parts[1] != "keyspace" and change.search((ROOT / path).read_text())] == []


def test_the_architecture_page_names_only_files_that_exist() -> None:
    named = re.findall(r"`([\w/]+\.[ch])`", (ROOT / "docs" / "architecture.md").read_text())
    files = [f"/{path}" for path in sources("node", "replication")]
    assert named
    assert [name for name in named if not any(path.endswith(f"/{name}") for path in files)] == []
