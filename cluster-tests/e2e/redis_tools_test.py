"""Redis's own tools work unchanged, through any node."""

import subprocess

from harness.address import Address
from harness.cluster import Cluster
from harness.waiting import PATIENCE_S
from harness.wire import encode


def run_tool(tool: str, address: Address, arguments: str = "", stdin: str = "") -> list[str]:
    command = [tool, "-h", address.host, "-p", str(address.port), *arguments.split()]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          text=True, check=True, timeout=PATIENCE_S).stdout.splitlines()


def test_redis_cli_fills_a_board_and_reads_it(cluster: Cluster) -> None:
    a, b, c = (node.address for node in cluster.nodes)
    script = "".join(f"ZADD board {n} player:{n}\n" for n in range(200))
    assert run_tool("redis-cli", a, stdin=script) == ["1"] * 200
    assert run_tool("redis-cli", b, "ZINCRBY board 500.5 player:7") == ["507.5"]
    assert run_tool("redis-cli", c, "ZREVRANGE board 0 1 WITHSCORES") == [
        "player:7", "507.5", "player:199", "199"]
    assert run_tool("redis-cli", c, "-3 ZREVRANK board player:199") == ["1"]


def test_redis_benchmark_fills_a_board(cluster: Cluster) -> None:
    requests = 1000 * 32
    for node in cluster.nodes:
        output = run_tool(
            "redis-benchmark", node.address,
            f"-q -n {requests} -c 20 -P 32 -r 10000 ZINCRBY board 1 player:__rand_int__")
        assert not [line for line in output if "WARNING" in line]
    scores = cluster.follower().connect().scores("board")
    assert sum(scores.values()) == 3 * requests
    assert len(scores) > 9000
    cluster.check_digests_agree()


def test_redis_benchmark_runs_its_own_tests_of_what_is_in_scope(cluster: Cluster) -> None:
    output = run_tool("redis-benchmark", cluster.follower().address,
                      "--csv -n 500 -r 1000 -t ping_inline,ping_mbulk,hset,zadd,zpopmin")
    assert [line.split(",")[0].strip('"') for line in output] == [
        "test", "PING_INLINE", "PING_MBULK", "HSET", "ZADD", "ZPOPMIN"]


def test_redis_cli_pipes_keys_in_then_scans_and_sizes_them(cluster: Cluster) -> None:
    a, b, c = (node.address for node in cluster.nodes)
    commands = [["ZADD", f"board:{n}", "1", "ann"] for n in range(2000)]
    commands += [["ZADD", "board:7", f"{n}", f"player:{n}"] for n in range(499)]
    commands += [["HSET", "profile", "name", "Ann", "team", "red"]]
    output = run_tool("redis-cli", a, "--pipe", encode(commands).decode())
    assert output[-1] == "errors: 0, replies: 2500"

    assert set(run_tool("redis-cli", b, "--scan --pattern board:*")) == {
        f"board:{n}" for n in range(2000)}
    summary = [" ".join(line.replace("'", "").split())
               for line in run_tool("redis-cli", c, "--bigkeys")]
    assert 'Biggest zset found "board:7" has 500 members' in summary
    assert 'Biggest hash found "profile" has 2 fields' in summary


def test_redis_cli_takes_its_help_from_the_node(cluster: Cluster) -> None:
    output = "\n".join(run_tool("redis-cli", cluster.follower().address, "help raft snapshot"))
    assert "Take a snapshot on this node." in output
    output = "\n".join(run_tool("redis-cli", cluster.follower().address, "help zunionstore"))
    assert "key numkeys key [arg [arg ...]]" in output
