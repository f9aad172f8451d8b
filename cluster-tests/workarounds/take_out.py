"""Shows that each workaround in workarounds.toml has a test that passes with it and fails without.

usage: take_out.py DIRECTORY [PART_OF_A_FUNCTION_NAME]

The sources stay as they are: edited copies go in DIRECTORY, where rules.mk builds the test.
"""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
TEST_TIMEOUT_S = 120


@dataclass
class Workaround:
    function: str
    test: str
    edits: list[list[str]]


def read_workarounds() -> list[Workaround]:
    table = tomllib.loads(Path(__file__).with_name("workarounds.toml").read_text())
    return [Workaround(**row) for row in table["workaround"]]


def source_with(text: str) -> Path:
    """The file of the one place in replication/ that has this text."""
    places = [path for path in ROOT.glob("replication/**/*.c")
              for _ in range(path.read_text().count(text))]
    if len(places) != 1:
        raise LookupError(f"{text!r} occurs {len(places)} times in replication/, not once")
    return places[0]


def program_with(test: str) -> str:
    return source_with(f"static void {test}(").stem


def sources_without(workaround: Workaround) -> dict[Path, str]:
    sources: dict[Path, str] = {}
    for old, new in workaround.edits:
        path = source_with(old)
        sources[path] = sources.get(path, path.read_text()).replace(old, new)
    return sources


def build(directory: Path, program: str, sources: dict[Path, str]) -> Path:
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    for path, text in sources.items():
        (directory / path.name).write_text(text)
    subprocess.run(["make", directory / program], check=True, close_fds=False)
    return directory / program


def failure_of(program: Path, test: str) -> str | None:
    """The first line that says why the test failed, or None if it passed."""
    result = subprocess.run([program], env=os.environ | {"ONE_TEST": test}, text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                            timeout=TEST_TIMEOUT_S)
    if result.returncode == 0:
        return None
    reason = re.search(r"(?:ERROR   \] ---|ERROR:|not run test:) (.+)|(Assertion.+)", result.stdout)
    return reason[1] or reason[2] if reason else f"exit status {result.returncode}"


def is_needed(directory: Path, workaround: Workaround) -> bool:
    program = program_with(workaround.test)
    if failure := failure_of(build(directory, program, {}), workaround.test):
        print(f"BROKEN {workaround.function}: {workaround.test} fails with it: {failure}")
        return False
    if failure := failure_of(build(directory, program, sources_without(workaround)),
                             workaround.test):
        print(f"needed {workaround.function}: {workaround.test}: {failure}", flush=True)
        return True
    print(f"MISSED {workaround.function}: {workaround.test} passes without it")
    return False


def main(directory: str, only: str = "") -> int:
    results = [is_needed(Path(directory), workaround)
               for workaround in read_workarounds() if only in workaround.function]
    print(f"{sum(results)} of {len(results)} tests fail without their workaround")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
