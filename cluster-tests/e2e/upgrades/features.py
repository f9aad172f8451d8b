"""What cluster version 2 adds. Every test of this package draws on this one table."""

from typing import NamedTuple

# An example runs on a hash that has these fields.
FIELDS = {"field": "value"}


class Feature(NamedTuple):
    example: str
    reply: object
    changes_key: bool = False
    option: str = ""  # if the release has the command, and lacks only this
    in_scripts: bool = True
    under_once: bool = False

    def words(self, key: str) -> list[str]:
        return self.example.format(key=key).split()


# By the name in COMMAND LIST.
VERSION_2 = {
    "hstrlen": Feature("HSTRLEN {key} field", 5),
    "move": Feature("MOVE {key} 1", 1, changes_key=True, under_once=True),
    "once": Feature("ONCE token-{key} EX 3600 HINCRBY {key} count 7", 7, changes_key=True,
                    option="EX", in_scripts=False),
    "touch": Feature("TOUCH {key} absent", 1),
}
