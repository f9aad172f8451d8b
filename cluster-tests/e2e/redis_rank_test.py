"""npm's redis-rank, a leaderboard library made of scripts, gets the same answers as from Redis."""

import os
import subprocess
from pathlib import Path

from e2e.differential.reference import Reference
from harness.address import Address
from harness.cluster import Cluster
from harness.sandbox import Sandbox

PROGRAM = Path(__file__).with_name("redis_rank.js")
MODULES = Path(__file__).parents[2] / "build" / "deps" / "npm" / "node_modules"


def answers(address: Address) -> list[str]:
    return subprocess.run(["node", PROGRAM, address.host, str(address.port)], check=True,
                          env={**os.environ, "NODE_PATH": str(MODULES)}, stdout=subprocess.PIPE,
                          text=True, timeout=120).stdout.splitlines()


def test_redis_rank_agrees_with_redis(sandbox: Sandbox, cluster: Cluster) -> None:
    expected = answers(Reference(sandbox).address)
    assert len(expected) > 1000
    assert answers(cluster.others(cluster.leader())[0].address) == expected
    cluster.check_digests_agree()
