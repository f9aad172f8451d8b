"""Scripts get the same replies as on a real Redis, which REDIS_SERVER may name."""

import random
from collections.abc import Sequence

import pytest

from e2e.differential.reference import Reference
from harness.node import Node
from harness.sandbox import Sandbox
from harness.wire import Wire, Words

VALUES = r"""
return {1, 'a', {2, {}}, true, false, nil, 3}
return {3.9, -3.9, 2^53, -0}
return {{double=1.5}, {double=1/0}, {map={a={1}}}, {set={a=1}}, {big_number='12\r\n3'}}
return {verbatim_string={format='txt', string='a\r\nb'}}
return {ok='a\nb'}
return {err='MY -x\r\ny'}
return {err=1, ok=2, 'x'}
return {type, cjson.null}
return setmetatable({}, {__index=function() return 1 end})
return 1, 2
redis.setresp(3) return {true, false}
return {KEYS, ARGV}
return {redis.status_reply('FINE'), redis.error_reply('MY error'), redis.error_reply('word')}
return {redis.error_reply('-MY error'), redis.error_reply(), redis.status_reply(1)}
return {redis.sha1hex(''), redis.sha1hex(1), redis.sha1hex('a\0b')}
redis.log(redis.LOG_DEBUG, 'x') return redis.replicate_commands()
return {redis.call('zadd', 'z', 1, 'a', 2.5, 'b'), redis.call('type', 'z'), redis.call('ping')}
return {redis.call('zrange', 'z', 0, -1, 'withscores'), redis.call('zscore', 'z', 'c') == false}
redis.setresp(3) return {redis.call('zrange', 'z', 0, -1, 'withscores')}
redis.setresp(3) return {redis.call('zscore', 'z', 'c') == nil, redis.call('zscore', 'z', 'b')}
redis.call('hset', 'h', 'b', 1, 'a', 2) return redis.call('hgetall', 'h')
redis.setresp(3) return redis.call('hgetall', 'h').map.a
return {redis.call('zmpop', 1, 'no', 'min')}
return {redis.call('hscan', 'h', 0), redis.call('zscan', 'z', 0)}
return redis.call('scan', 0, 'match', 'z')
redis.call('select', 1) return redis.call('exists', 'z')
return {redis.pcall('hget', 'z', 'a'), redis.pcall('zadd', 'z', 'x', 'a').err}
return {pcall(redis.call, 'hget', 'z', 'a')}
return {pcall(error, {err='a'})}
return {xpcall(function() redis.call('hget', 'z', 'a') end, type)}
return {unpack({1, 2, 3}, 2)}
return {tostring(nil), tostring(1.5), tostring(true), tostring(2^63), tonumber('0x10'), 7 % -3}
return {string.rep('ab', 3), string.rep('a', 0), ('%5.2f|%q|%x'):format(1.5, 'a\n', 255)}
return {('abc'):find('b', -2), ('abc'):find('', 10), ('a.c'):find('.', 1, true)}
return {('a b'):gsub('%w', {a=1}), ('a b'):gsub('%w', string.upper), ('aaa'):gsub('a', 'b', 2)}
return {cjson.encode({1, 'a', {b=true}}), cjson.decode('{"a":[1,"x"]}').a, bit.tohex(bit.bnot(1))}
local t = {'b', 'a\0z', 'a', 'B'} table.sort(t) return t
""".strip().splitlines()

ERRORS = r"""
error('x')
error('x', 0)
error({err='MY x'})
error(5)
return x
x = 1
return (
return 1 + {}
string.rep()
math.random(0)
redis.call()
redis.call('no')
redis.call('zadd')
redis.call('zadd', {})
redis.call('multi')
redis.call('select', 99)
redis.call('hget', 'z', 'a')
redis.sha1hex()
redis.setresp(4)
""".strip().splitlines() + [
    "local function f()\nerror('a')\nend\nf()",
    "#!lua flags=no-writes\nredis.call('del', 'z')",
    "#!lua flags=allow-oom,no-cluster\nerror('x')",
    "#!lua flags=odd\n", "#!lua odd\n", "#!js\n", "#!lua",
]

# Older releases word these differently, refuse them, or crash.
SINCE_8 = [
    "error({})", "error()", "error(true)", "\x1bLua", "return {1e100, 0/0}",
    "return redis.call('bzpopmin', 'no', 0)",
    "return {redis.call('echo', 0.1), redis.call('echo', 1e15), redis.call('echo', 1e20)}",
]

COMMANDS = [
    ["EVAL", "return 1", "-1"], ["EVAL", "return 1", "2", "a"], ["EVAL", "return 1", "x"],
    ["EVALSHA", "a", "0"], ["EVALSHA", "a" * 40, "0"], ["EVALSHA_RO", "a" * 40, "x"],
    ["EVAL_RO", "#!lua\nreturn 1", "0"], ["EVAL_RO", "redis.call('del', 'z')", "0"],
    ["SCRIPT", "LOAD", "return 2"], ["SCRIPT", "LOAD", "("], ["SCRIPT", "EXISTS", "a", "b" * 40],
    ["SCRIPT", "KILL"], ["SCRIPT", "FLUSH", "x"], ["SCRIPT", "FLUSH", "ASYNC"],
    ["COMMAND", "GETKEYS", "EVAL", "s", "0"], ["COMMAND", "GETKEYS", "EVALSHA", "s", "1", "k", "a"],
]

SEARCHES = """
local subject, pattern, template = unpack(ARGV)
local function all()
    local found = {}
    for first, second in subject:gmatch(pattern) do found[#found + 1] = {first, second} end
    return found
end
return {{pcall(string.find, subject, pattern)}, {pcall(string.match, subject, pattern, 2)},
        {pcall(string.gsub, subject, pattern, template)}, (select(2, pcall(all)))}
"""
PATTERN_PIECES = ("a b . % ( ) () [ ] [^ ^ $ * + - ? * + - %a %A %d %s %p %w %x %u %l %c %z %1 %2 "
                  "%b() %b %f[a] %f [a-c] []] [%d-] (a) (.-) %. %]").split()


def disagreements(sandbox: Sandbox, protocol: int, commands: Sequence[Words],
                  newer: Sequence[Words] = ()) -> list[str]:
    reference = Reference(sandbox)
    with Wire(Node(sandbox, "a").start().address) as ours, Wire(reference.address) as theirs:
        for wire in ours, theirs:
            wire.call("HELLO", str(protocol))
        replies = [(command, ours.call(*command), theirs.call(*command))
                   for command in [*commands, *(newer if reference.version >= (8,) else [])]]
    return [f"{command}\n  rankd: {our}\n  Redis: {their}"
            for command, our, their in replies if our != their]


def evaluations(scripts: Sequence[str]) -> list[Words]:
    return [["EVAL", script, "1", "key", "a\0b", ""] for script in scripts]


@pytest.mark.parametrize("protocol", [2, 3])
def test_conversions_and_errors_agree_with_redis(sandbox: Sandbox, protocol: int) -> None:
    faults = disagreements(sandbox, protocol, evaluations(VALUES + ERRORS) + COMMANDS,
                           evaluations(SINCE_8))
    assert not faults, "\n".join(faults)


def test_patterns_agree_with_redis(sandbox: Sandbox) -> None:
    chance = random.Random(1)

    def text(pieces: Sequence[str], most: int) -> str:
        return "".join(chance.choices(pieces, k=chance.randint(0, most)))

    faults = disagreements(sandbox, 2, [
        ["EVAL_RO", SEARCHES, "0", text("aaabbA1 ()]-.\0\n\xe9", 8), text(PATTERN_PIECES, 5),
         text(["x", "%0", "%1", "%2", "%%", "%"], 3)] for _ in range(3000)])
    assert not faults, "\n".join(faults[:10])
