"""What a run is aimed at: rankd nodes of its own, a Redis pair, or someone's running cluster."""

import contextlib
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import redis

from harness.address import Address
from harness.client import Client, Command, unavailable
from harness.cluster import Cluster
from harness.credentials import write_secret
from harness.node import Node, Place
from harness.preload import Preload
from harness.redis_server import start_redis
from harness.sandbox import Sandbox
from harness.waiting import wait_for
from jepsen.network import Network
from jepsen.session import CLIENT_TIMEOUT_S, connect

NODE_NAMES = "abcdefghi"
CLIENT_PORT = 6379
PEER_PORT = 7379
# So small that snapshots and new segments never stop.
NODE_FLAGS = {"--snapshot-log-size": "2kb", "--segment-size": "8kb"}
DIE_WITH_THE_RUN = ("setpriv", "--pdeathsig", "KILL")


class Status(NamedTuple):
    role: str
    term: int = 0
    snapshot_index: int = 0


class System:
    """Methods that wait raise AssertionError if it is in vain."""

    addresses: dict[str, Address]  # for clients, by the name of the node
    network: Network | None = None
    login: Sequence[Command] = ()
    has_levels = True

    def serving(self) -> list[str]:
        """The nodes that clients should use now."""
        return list(self.addresses)

    def status(self, client: Client) -> Status:
        info = client.info("raft")
        return Status(info.get("raft_role", "unknown"), int(info.get("raft_term", 0)),
                      int(info.get("raft_snapshot_index", 0)))

    def start(self) -> None:
        """Waits until it serves."""

    def check_running(self) -> None:
        """Spares the run a long wait for a node that has crashed."""

    def check_members(self) -> None:
        """Every node must know the members that the run began with."""

    def check_replicas(self) -> bool:
        """After the last write, compares the nodes' data. Returns whether it has a way to."""
        return False

    def remove(self, keys: Sequence[str]) -> None:
        """Takes the run's keys away, if the system outlives the run."""


def _places(sandbox: Sandbox, network: Network | None, count: int) -> list[Place]:
    if network is None:
        return [Place(sandbox.address(), sandbox.address(), DIE_WITH_THE_RUN) for _ in range(count)]
    return [Place(Address(host.ip, CLIENT_PORT), Address(host.ip, PEER_PORT),
                  (*host.launcher, *DIE_WITH_THE_RUN)) for host in network.hosts[:count]]


class Rankd(System):
    def __init__(self, sandbox: Sandbox, network: Network | None, voters: int,
                 replicas: int) -> None:
        self.network = network
        self.members = dict(zip(NODE_NAMES, ["voter"] * voters + ["replica"] * replicas))
        count = len(self.members)
        self.nodes = {name: Node(sandbox, name, place=place)
                      for name, place in zip(NODE_NAMES, _places(sandbox, network, count))}
        self.addresses = {name: node.address for name, node in self.nodes.items()}
        # Peers use TLS. Clients give no password, since only this run can reach its namespaces.
        flags = NODE_FLAGS | {"--cluster-secret-file": write_secret(sandbox.directory / "secret"),
                              "--insecure": True}
        self._cluster = Cluster(sandbox, flags, nodes=self.with_role("voter"))
        for number, node in enumerate(self.with_role("replica")):
            contact = self._cluster.nodes[number % voters]
            node.flags |= flags | {"--join": contact.peer_address, "--role": "replica"}
        self._cluster.nodes += self.with_role("replica")
        self._sandbox = sandbox
        self.preloads = {name: Preload(node) for name, node in self.nodes.items()}
        for preload, node in itertools.product(self.preloads.values(), self.nodes.values()):
            preload.resolve(f"{node.name}.test", node.peer_address.host)
        self._list_founders()

    def _list_founders(self) -> None:
        founders = self.with_role("voter")
        for node in founders:
            node.flags["--cluster"] = ",".join(
                f"{each.name}={each.name}.test:{each.peer_address.port}" for each in founders)

    def move(self, node: Node) -> None:
        """Gives it another peer port, in every node's flags for its next start."""
        old = node.peer_address
        new = Address(old.host, old.port + 1) if self.network else self._sandbox.address()
        node.flags["--peer-listen"] = node.peer_address = new
        self._list_founders()
        for each in self.nodes.values():
            if each.flags.get("--join") == old:
                each.flags["--join"] = new

    def with_role(self, role: str) -> list[Node]:
        return [self.nodes[name] for name in self.members if self.members[name] == role]

    def members_known_to(self, node: Node) -> dict[str, str]:
        """Each member's role, or nothing unless the node is up to date."""
        try:
            with Client(node.address, CLIENT_TIMEOUT_S) as client:
                replies = client.pipeline([("EXISTS", "key"), ("RAFT", "MEMBERS")])
        except (redis.ConnectionError, redis.TimeoutError):
            return {}
        if any(map(unavailable, replies)):
            return {}
        rows = [dict(zip(row[::2], row[1::2])) for row in replies[-1]]
        return {row["name"]: row["role"] for row in rows}

    def start(self) -> None:
        self._cluster.start()

    def check_running(self) -> None:
        for node in self.nodes.values():
            assert node.process.running(), f"{node} has ended"

    def check_members(self) -> None:
        for node in self.nodes.values():
            members = wait_for(f"{node} to list the members", lambda: self.members_known_to(node))
            assert members == self.members, f"{node} has the members {members}"

    def check_replicas(self) -> bool:
        self._cluster.check_digests_agree()
        return True


class RedisPair(System):
    """A primary and a replica, as durable as Redis can be. Clients follow the primary."""

    FLAGS = ("--appendonly", "yes", "--appendfsync", "always", "--protected-mode", "no",
             "--repl-diskless-sync-delay", 0)
    has_levels = False

    def __init__(self, sandbox: Sandbox, network: Network | None) -> None:
        self.network = network
        self.primary, self.replica = NODE_NAMES[0], NODE_NAMES[1]
        self._sandbox = sandbox
        self._places = dict(zip(NODE_NAMES, _places(sandbox, network, 2)))
        self.addresses = {name: place.address for name, place in self._places.items()}

    def serving(self) -> list[str]:
        return [self.primary]

    def status(self, client: Client) -> Status:
        return Status("leader" if client.info("replication")["role"] == "master" else "follower")

    def start(self) -> None:
        for name, place in self._places.items():
            directory = self._sandbox.directory / name
            directory.mkdir()
            start_redis(self._sandbox, place.address, "--dir", directory, *self.FLAGS, label=name,
                        launcher=place.launcher)
        self.attach_replica()

    def promote_replica(self) -> None:
        with Client(self.addresses[self.replica]) as client:
            client.call("REPLICAOF", "NO", "ONE")
        self.primary, self.replica = self.replica, self.primary

    def attach_replica(self) -> None:
        with Client(self.addresses[self.replica]) as client:
            client.call("REPLICAOF", *self.addresses[self.primary])
        # A message gives WAIT something to wait for, and is no data.
        probe: list[Command] = [("PUBLISH", "probe", ""), ("WAIT", 1, 100)]
        with Client(self.addresses[self.primary]) as client:
            wait_for("the replica to catch up", lambda: bool(client.pipeline(probe)[-1]))


class Existing(System):
    """Is sent AUTH, CONSISTENCY, INFO, and commands on the run's own keys. Nothing else."""

    def __init__(self, addresses: Sequence[Address], password: str | None) -> None:
        self.login = [("AUTH", password)] if password else []
        self.addresses = {str(address): address for address in addresses}

    def start(self) -> None:
        for name, address in self.addresses.items():
            try:
                with connect(address, self.login) as client:
                    self.status(client)
            except redis.RedisError as error:
                raise AssertionError(f"cannot use {name}: {error}")

    def remove(self, keys: Sequence[str]) -> None:
        for address in self.addresses.values():
            with contextlib.suppress(redis.RedisError), connect(address, self.login) as client:
                client.call("DEL", *keys)
                return
        raise AssertionError(f"no node would delete the keys {keys[0]} to {keys[-1]}")
