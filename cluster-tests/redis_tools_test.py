"""Redis's own tools work unchanged, through any node."""

import subprocess

from harness.address import Address
from harness.cluster import Cluster
from harness.waiting import PATIENCE_S


def run_tool(tool: str, address: Address, arguments: str = "", stdin: str = "") -> list[str]:
    command = [tool, "-h", address.host, "-p", str(address.port), *arguments.split()]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=True,
                          timeout=PATIENCE_S).stdout.splitlines()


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
        run_tool("redis-benchmark", node.address,
                 f"-q -n {requests} -c 20 -P 32 -r 10000 ZINCRBY board 1 player:__rand_int__")
    scores = cluster.follower().connect().scores("board")
    assert sum(scores.values()) == 3 * requests
    assert len(scores) > 9000
    cluster.check_digests_agree()
