"""Clients that find a node through the Sentinel protocol."""

import contextlib
import json
import subprocess
from pathlib import Path
from typing import Any

import redis
import redis.sentinel

from harness.client import error_code, wait_until_serving
from harness.cluster import Cluster
from harness.node import Node
from harness.sandbox import Sandbox
from harness.waiting import wait_for


def zoned_cluster(sandbox: Sandbox, proxied: bool = False) -> Cluster:
    """Nodes a and b are in the zone eu, and c is in us."""
    cluster = Cluster(sandbox, proxied=proxied)
    for node, zone in zip(cluster.nodes, ("eu", "eu", "us")):
        node.flags["--zone"] = zone
    return cluster.start()


def named_by(node: Node, service: str) -> str | None:
    with node.connect() as client:
        address = client.call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", service)
    return ":".join(address) if address else None


def agreed(asked: list[Node], service: str, among: list[Node]) -> Node:
    def choice() -> Node | None:
        answers = {named_by(node, service) for node in asked}
        return next((node for node in among if answers == {str(node.address)}), None)

    return wait_for(f"{asked} to name one of {among} for {service}", choice)


def test_redis_py_works_again_after_its_node_is_killed(sandbox: Sandbox) -> None:
    cluster = zoned_cluster(sandbox)
    sentinel: Any = redis.sentinel.Sentinel(
        [(node.address.host, node.address.port) for node in cluster.nodes], min_other_sentinels=2)
    for service, candidates in ("rankd", cluster.nodes), ("rankd-eu", cluster.nodes[:2]):
        victim = agreed(cluster.nodes, service, candidates)
        client = sentinel.master_for(service)
        assert client.zadd(service, {"ann": 1}) == 1
        assert client.info()["tcp_port"] == victim.address.port
        victim.process.kill()

        def write() -> bool:
            with contextlib.suppress(redis.ConnectionError):
                return bool(client.zadd(service, {"bob": 2}))
            return False

        wait_for("a write", write)
        assert sentinel.slave_for(service).zcard(service) == 2
        wait_until_serving(victim.start().address)


def test_a_zone_keeps_its_node_for_as_long_as_that_lives(sandbox: Sandbox) -> None:
    cluster = zoned_cluster(sandbox)
    europe, other = cluster.nodes[:2], cluster.nodes[2]
    first = agreed(cluster.nodes, "rankd-eu", europe)
    listener = other.connect()
    assert listener.call("SUBSCRIBE", "+switch-master") == ["subscribe", "+switch-master", 1]

    first.process.kill()
    second = agreed(cluster.others(first), "rankd-eu", [n for n in europe if n is not first])
    wait_until_serving(first.start().address)
    for node in first, other, second, first:
        assert other.connect().call("RAFT", "TRANSFER", node.name) == "OK"
        assert agreed(cluster.nodes, "rankd", [node])
        assert agreed(cluster.nodes, "rankd-eu", europe) is second

    listener.send(("PING",))
    messages = [reply[2] for reply in iter(listener.receive, ["pong", ""])]
    move = f"rankd-eu {first.address} {second.address}".replace(":", " ")
    assert [message for message in messages if message.startswith("rankd-eu")] == [move]


def test_a_lost_zone_is_served_by_the_leader_and_by_itself(sandbox: Sandbox) -> None:
    cluster = zoned_cluster(sandbox, proxied=True)
    europe, lost = cluster.nodes[:2], cluster.nodes[2]
    agreed(cluster.nodes, "rankd-us", [lost])
    cluster.isolate(lost)
    assert agreed(europe, "rankd-us", europe) is cluster.leader(europe)
    wait_for("it to send clients elsewhere", lambda: named_by(lost, "rankd") is None)
    assert named_by(lost, "rankd-us") == str(lost.address)
    cluster.heal()
    agreed(cluster.nodes, "rankd-us", [lost])


def test_a_lone_node_names_itself(sandbox: Sandbox) -> None:
    node = Node(sandbox, "a").start()
    agreed([node], "rankd", [node])
    assert named_by(node, "mymaster") is None


def test_predis_works_through_sentinel_ports_under_a_name_of_its_own(sandbox: Sandbox) -> None:
    cluster = Cluster(sandbox, {"--sentinel-name": "mymaster"})
    for node in cluster.nodes:
        node.flags["--sentinel-listen"] = sandbox.address()
    command = ["php", Path(__file__).with_name("predis.php"),
               *(f"tcp://{node.flags['--sentinel-listen']}" for node in cluster.nodes)]

    def add_fifty() -> object:
        run = subprocess.run(command, capture_output=True, text=True, timeout=30)
        assert run.returncode == 0, run.stdout + run.stderr
        return json.loads(run.stdout)

    victim = agreed(cluster.start().nodes, "mymaster", cluster.nodes)
    assert add_fifty() == [None, "50"]
    victim.process.kill()
    agreed(cluster.others(victim), "mymaster", cluster.others(victim))
    assert add_fifty() == ["50", "100"]


def test_the_sentinel_port_says_what_stackexchange_redis_looks_for(sandbox: Sandbox) -> None:
    cluster = Cluster(sandbox)
    node, address = cluster.nodes[0], sandbox.address()
    node.flags.update({"--sentinel-listen": address, "--zone": "eu"})
    leader = agreed(cluster.start().nodes, "rankd", cluster.nodes)
    port = sandbox.connect(address)
    assert port.info("server")["redis_mode"] == "sentinel" and "role" not in port.info("all")
    hello = port.call("HELLO")
    assert hello[hello.index("mode") + 1] == "sentinel"
    assert port.call("ROLE") == ["sentinel", ["rankd", "rankd-eu"]]
    assert ":".join(port.call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "rankd")) == str(
        leader.address)
    assert port.pipeline([("SENTINEL", "REPLICAS", "rankd"), ("SENTINEL", "SENTINELS", "rankd"),
                          ("ECHO", "x")]) == [[], [], "x"]
    assert error_code(port.attempt("ZADD", "z", 1, "a")) is not None
    assert node.connect().info("server")["redis_mode"] == "standalone"
    assert node.connect().call("EXISTS", "z") == 0
