"""The list of workarounds keeps up with the code and the manual. This builds nothing."""

import re

from take_out import ROOT, program_with, read_workarounds, sources_without


def test_each_workaround_can_still_be_taken_out_and_has_its_test() -> None:
    for workaround in read_workarounds():
        edited = "".join(path.read_text() for path in sources_without(workaround))
        assert f"{workaround.function}(" in edited
        assert program_with(workaround.test).endswith("_test")


def test_the_manual_lists_exactly_these_workarounds() -> None:
    page = (ROOT / "docs" / "libraft.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \|.*\| (`.*`) \|$", page, re.MULTILINE)
    listed = {(function, test) for function, tests in rows for test in re.findall(r"\w+", tests)}
    assert listed == {(each.function, each.test) for each in read_workarounds()}
