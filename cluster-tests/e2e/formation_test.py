"""Founders find each other."""

import pytest

from harness.address import has_ipv6
from harness.client import unavailable
from harness.cluster import Cluster
from harness.sandbox import Sandbox


@pytest.mark.parametrize("host", [
    "localhost",
    pytest.param("::1", marks=pytest.mark.skipif(not has_ipv6(), reason="no IPv6 loopback")),
])
def test_peers_connect_and_reconnect_by_host_name_and_by_ipv6(sandbox: Sandbox, host: str) -> None:
    cluster = Cluster(sandbox, peer_host=host).start()
    follower = cluster.follower()
    follower.connect().call("ZADD", "board", 1, "ada")
    follower.process.kill()
    follower.start()
    cluster.wait_until_serving()
    for node in cluster.nodes:
        assert node.connect().scores("board") == {"ada": 1}


def test_a_cluster_forms_only_once_every_founder_is_there(sandbox: Sandbox) -> None:
    cluster = Cluster(sandbox)
    first, second, last = cluster.nodes
    first.start()
    second.start()
    assert unavailable(first.connect().attempt("ZADD", "board", 1, "ada"))
    assert (first.info()["name"], first.info()["leader"]) == (first.name, "")

    last.start()
    cluster.wait_until_serving()
    assert last.connect().call("ZADD", "board", 1, "bob") == 1
