"""Founding nodes: three, unless others are given."""

from collections.abc import Mapping, Sequence

from harness.address import LOOPBACK
from harness.client import wait_until_serving
from harness.network import PeerNetwork
from harness.node import Node
from harness.sandbox import Sandbox
from harness.waiting import wait_for


class Cluster:
    def __init__(self, sandbox: Sandbox, flags: Mapping[str, object] | None = None, *,
                 peer_host: str = LOOPBACK, proxied: bool = False,
                 nodes: Sequence[Node] = ()) -> None:
        """With `proxied`, peer links go through proxies, and nodes can be isolated."""
        self.nodes = list(nodes) or [Node(sandbox, name, peer_host) for name in "abc"]
        self._network = sandbox.resources.enter_context(PeerNetwork()) if proxied else None
        founders = []
        for node in self.nodes:
            dialled = node.peer_address
            if self._network:
                dialled = sandbox.address()
                self._network.forward(dialled, node.peer_address)
            founders.append(f"{node.name}={dialled}")
        for node in self.nodes:
            node.flags["--cluster"] = ",".join(founders)
            node.flags.update(flags or {})

    def start(self) -> "Cluster":
        for node in self.nodes:
            node.start()
        self.wait_until_serving()
        return self

    def wait_until_serving(self) -> None:
        for node in self.nodes:
            wait_until_serving(node.address)

    def others(self, *excluded: Node) -> list[Node]:
        return [node for node in self.nodes if node not in excluded]

    def leader(self, among: Sequence[Node] = ()) -> Node:
        """Waits until the given nodes, or all, name one of themselves as leader of one term."""
        nodes = among or self.nodes

        def agreed_leader() -> Node | None:
            infos = {node: node.info() for node in nodes}
            if len({(info["leader"], info["term"]) for info in infos.values()}) > 1:
                return None
            return next((node for node in nodes if infos[node]["role"] == "leader"), None)

        return wait_for(f"a leader among {nodes}", agreed_leader)

    def follower(self) -> Node:
        return self.others(self.leader())[0]

    def isolate(self, node: Node) -> None:
        assert self._network, "needs proxied=True"
        self._network.isolate(node.peer_address, node.process.pid)

    def heal(self) -> None:
        assert self._network, "needs proxied=True"
        self._network.heal()

    def check_digests_agree(self) -> None:
        """Needs all nodes running, and no writes going on."""
        self.wait_until_serving()
        clients = [node.connect() for node in self.nodes]

        def digests_at_one_index() -> set[str] | None:
            indexes, digests = zip(*(client.call("RAFT", "DIGEST") for client in clients))
            return set(digests) if len(set(indexes)) == 1 else None

        digests = wait_for("all nodes to reach one index", digests_at_one_index)
        assert len(digests) == 1, f"the nodes' digests differ: {digests}"
