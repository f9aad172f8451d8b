"""rankd-check as a program: its arguments, input and exit codes."""

import json
import os
import subprocess
from pathlib import Path

import pytest

RANKD = Path(os.environ.get("RANKD", Path(__file__).parents[2] / "build" / "rankd"))
HISTORY = """\
{:process 0, :type :invoke, :f :write, :value 1}
{:process 0, :type :ok, :f :write, :value 1}
{:process 1, :type :invoke, :f :read, :value nil}
{:process 1, :type :ok, :f :read, :value %s}
"""


def check(*arguments: str, text: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run([RANKD.with_name("rankd-check"), *arguments], input=text,
                          capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("read, code, verdict, witness", [
    ("1", 0, "valid", []), ("nil", 1, "invalid", [1, 2, 3, 4]), ('"\\é', 2, "undecided", [])])
def test_the_exit_code_and_the_json_give_the_verdict(
        tmp_path: Path, read: str, code: int, verdict: str, witness: list[int]) -> None:
    path = tmp_path / "history.edn"
    path.write_text(HISTORY % read, encoding="utf-8")
    result = check("--model", "cas-register", "--json", str(path))
    report = json.loads(result.stdout)
    assert (result.returncode, report["verdict"], report["witness"]) == (code, verdict, witness)


@pytest.mark.parametrize("arguments, message", [
    ("-", "give a model and one history"),
    ("--model stack -", 'unknown model "stack"'),
    ("--model set --time-limit soon -", "--time-limit takes a number"),
    ("--model set missing.edn", "cannot read missing.edn: No such file"),
    ("--model set .", "cannot read .: Is a directory"),
    ("--model set -", "line 1: unknown :f :write"),
    ("--model cas-register --memory-limit 0.001 -", "out of memory"),
])
def test_what_cannot_be_checked_exits_with_2_and_says_why(arguments: str, message: str) -> None:
    result = check(*arguments.split(), text=HISTORY % "1")
    assert result.returncode == 2
    assert message in result.stdout + result.stderr
