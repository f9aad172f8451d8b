"""Scripts that turn whatever they can see into data, where the digest covers it."""

import random

from e2e.differential.grammar import Grammar
from e2e.upgrades.features import VERSION_2
from harness.wire import Words

_PRELUDE = """
local commands, seen = {}, {}
for i, word in ipairs(ARGV) do
    if word == '|' then table.insert(commands, {}) else table.insert(commands[#commands], word) end
end
local function keep(text)
    redis.call('SELECT', 9) redis.call('HSET', 'seen', KEYS[1], text) redis.call('SELECT', 0)
end
"""

# An address shows what has been allocated so far.
_OBSERVE = """
for i, command in ipairs(commands) do seen[i] = {pcall(redis.call, unpack(command))} end
keep(cjson.encode(seen) .. tostring({}) .. math.random())
"""

# Blaming a far level costs many steps and little time. What is left lasts for some hundred rounds.
_EXHAUST = """
for i = 1, 5230 do pcall(error, 'x', 19000) end
for round = 1, math.huge do
    for _, command in ipairs(commands) do redis.pcall(unpack(command)) end
    keep(round)
end
"""

# How many copies fit under the memory ceiling shows what has been charged against it.
_FILL = """
redis.call('HSET', 'unit', 'field', '')
local copies = 0
while copies < 5000 and redis.pcall('COPY', 'unit', 'copy') == 1 do
    copies = copies + redis.call('DEL', 'copy')
end
keep(copies)
"""

OBSERVING = _PRELUDE + _OBSERVE
OUT_OF_WORK = _PRELUDE + _EXHAUST
OUT_OF_MEMORY = OBSERVING + "string.rep('x', 2^30) keep('too far')"
TO_THE_CEILING = "#!lua flags=allow-oom" + OBSERVING + _FILL
FAILING = OBSERVING + "for _, c in ipairs(commands) do redis.call(unpack(c)) end error('at last')"


def evaluate(script: str, name: str, commands: list[Words]) -> Words:
    """What the script saw is kept under `name`, in the hash 'seen' of database 9."""
    return ["EVAL", script, "1", name, *(word for command in commands for word in ("|", *command))]


def draw_command(chance: random.Random, grammar: Grammar) -> Words:
    """Never a flush, which would wipe out a difference."""
    if chance.random() < 0.03:
        return chance.choice(list(VERSION_2.values())).words("h0")
    while (command := grammar.command())[0].upper().startswith("FLUSH"):
        pass
    return command
