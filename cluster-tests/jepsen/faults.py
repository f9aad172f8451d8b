"""What can go wrong, and when it does.

A fault is a generator: it does its harm, yields a description, and then undoes the harm. What
needs a majority cannot be done on cue, so it is left to the nemesis as a chore.
"""

import itertools
import re
import shutil
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from harness.node import Node
from harness.preload import HANG_MS
from harness.waiting import PATIENCE_S
from jepsen.damage import Damage
from jepsen.history import Episode, History
from jepsen.membership import Operator, Procedure
from jepsen.roles import Roles
from jepsen.starvation import starving
from jepsen.systems import Rankd, RedisPair, System

UNREPLACED_S = 5  # a node that has been gone for so long is surely still a member

S = TypeVar("S", bound=System, covariant=True)
Route = tuple[str, str]

CHORE_POLL_S = 0.01


@dataclass(frozen=True)
class Scene(Generic[S]):
    system: S
    roles: Roles
    history: History
    chance: Random
    chores: deque[Procedure] = field(default_factory=deque)

    def shuffled(self) -> list[str]:
        return self.chance.sample(list(self.system.addresses), len(self.system.addresses))

    def leader_and_others(self) -> tuple[str, list[str]]:
        leader = self.roles.leader()
        return leader, [node for node in self.shuffled() if node != leader]

    def victims(self) -> list[str]:
        """The leader, or any nodes up to all."""
        nodes = self.shuffled()
        some = nodes[:self.chance.randint(1, len(nodes))]
        return self.chance.choice([[self.roles.leader()], some])

    def operator(self: "Scene[Rankd]") -> Operator:
        """Its steps are added to the description of the fault of processes that began last."""
        episode = next(each for each in reversed(self.history.episodes())
                       if RANKD_FAULTS[each.name].layer == "process")
        return Operator(self.system, self.roles, episode, self.chance)

    def dropping(self, routes: Iterable[Route], percent: int = 100) -> AbstractContextManager[None]:
        assert self.system.network
        ips = {node: address.host for node, address in self.system.addresses.items()}
        return self.system.network.dropping([(ips[a], ips[b]) for a, b in routes], percent)


class Fault(NamedTuple):
    inject: Callable[[Scene[Any]], Iterator[str]]
    layer: Literal["network", "process"]  # faults overlap only if their layers differ
    least_nodes: int  # for a fault of processes, only voters count
    summary: str


def _between(side: Sequence[str], other_side: Sequence[str]) -> list[Route]:
    return [*itertools.product(side, other_side), *itertools.product(other_side, side)]


def _names(nodes: Iterable[str]) -> str:
    return " ".join(sorted(nodes))


def halves(scene: Scene[System]) -> Iterator[str]:
    nodes = scene.shuffled()
    few, many = nodes[:len(nodes) // 2], nodes[len(nodes) // 2:]
    with scene.dropping(_between(few, many)):
        yield f"{_names(few)} | {_names(many)}"


def isolate_leader(scene: Scene[System]) -> Iterator[str]:
    leader, others = scene.leader_and_others()
    with scene.dropping(_between([leader], others)):
        yield f"{leader} | {_names(others)}"


def isolate_follower(scene: Scene[System]) -> Iterator[str]:
    leader, (follower, *others) = scene.leader_and_others()
    with scene.dropping(_between([follower], [leader, *others])):
        yield f"{follower} | {_names([leader, *others])}"


def bridge(scene: Scene[System]) -> Iterator[str]:
    middle, *others = scene.shuffled()
    left, right = others[::2], others[1::2]
    with scene.dropping(_between(left, right)):
        yield f"{_names(left)} | {_names(right)}, and {middle} reaches all"


def ring(scene: Scene[System]) -> Iterator[str]:
    nodes = scene.shuffled()
    reach = (len(nodes) // 2 + 1) // 2
    too_far = [(nodes[i], nodes[j]) for i, j in itertools.permutations(range(len(nodes)), 2)
               if reach < abs(i - j) < len(nodes) - reach]
    with scene.dropping(too_far):
        yield "in the order " + " ".join(nodes)


def one_way(scene: Scene[System]) -> Iterator[str]:
    leader, others = scene.leader_and_others()
    few = scene.chance.choice([[leader], others[:1], [leader, *others[:len(others) // 2 - 1]]])
    senders, receivers = scene.chance.sample([few, sorted({leader, *others} - set(few))], 2)
    with scene.dropping(itertools.product(senders, receivers)):
        yield f"nothing gets from {_names(senders)} to {_names(receivers)}"


def loss(scene: Scene[System]) -> Iterator[str]:
    percent = scene.chance.choice([5, 15, 30])
    nodes = list(scene.system.addresses)
    with scene.dropping(itertools.product(nodes, nodes), percent):
        yield f"{percent}% of packets between nodes"


def kill(scene: Scene[Rankd]) -> Iterator[str]:
    yield from _killed(scene.system, scene.victims())


def _killed(system: Rankd, victims: Sequence[str]) -> Iterator[str]:
    # A kill takes a while, in which the other victims would finish what they were doing.
    for name in victims:
        system.nodes[name].process.begin_to_freeze()
    for name in victims:
        system.nodes[name].process.kill()
    yield _names(victims)
    for name in victims:
        system.nodes[name].start()


def terminate(scene: Scene[Rankd]) -> Iterator[str]:
    node = scene.system.nodes[scene.roles.leader()]
    status = node.process.terminate()
    assert status == 0, f"{node} ended with status {status} after SIGTERM"
    yield node.name
    node.start()


def pause(scene: Scene[Rankd]) -> Iterator[str]:
    victims = scene.victims()
    for name in victims:
        scene.system.nodes[name].process.freeze()
    yield _names(victims)
    for name in victims:
        scene.system.nodes[name].process.thaw()


def starve(scene: Scene[Rankd]) -> Iterator[str]:
    victims, pause_ms = scene.victims(), scene.chance.choice([50, 200, 500])
    with starving([scene.system.nodes[name].process for name in victims], pause_ms / 1000):
        yield f"{_names(victims)}, in pauses of {pause_ms} ms"


def slow_disk(scene: Scene[Rankd]) -> Iterator[str]:
    sync_ms = scene.chance.choice([40, 160, 500])
    for victims in _with_syncs_of(scene, sync_ms):
        yield f"{victims}, by {sync_ms} ms a sync"


def hung_disk(scene: Scene[Rankd]) -> Iterator[str]:
    yield from _with_syncs_of(scene, HANG_MS)


def _with_syncs_of(scene: Scene[Rankd], sync_ms: int) -> Iterator[str]:
    victims = scene.victims()
    with ExitStack() as stack:
        for name in victims:
            stack.enter_context(scene.system.preloads[name].delaying("sync", sync_ms))
        yield _names(victims)


def clock_step(scene: Scene[Rankd]) -> Iterator[str]:
    victims = scene.victims()
    step_s = scene.chance.choice([-1, 1]) * scene.chance.choice([2, 3600, 365 * 86400])
    for name in victims:
        scene.system.preloads[name].set("wall-error", step_s)
    yield f"{_names(victims)}, by {step_s:+} s"
    for name in victims:
        scene.system.preloads[name].set("wall-error", 0)


def slow_lookups(scene: Scene[Rankd]) -> Iterator[str]:
    """The node that is restarted knows no address, so the others must use its last good one."""
    delay_ms = scene.chance.choice([2000, 5000, HANG_MS])
    with ExitStack() as delays:
        for preload in scene.system.preloads.values():
            delays.enter_context(preload.delaying("lookup", delay_ms))
        [restarted] = terminate(scene)
        yield ("lookups hang" if delay_ms == HANG_MS else f"lookups take {delay_ms} ms") \
            + f", and {restarted} is restarted"


def move(scene: Scene[Rankd]) -> Iterator[str]:
    victims = scene.victims()
    movers = [scene.system.nodes[name] for name in victims]
    for description in _killed(scene.system, victims):
        for node in movers:
            scene.system.move(node)
        yield description

    def await_listing() -> Procedure:
        for node in movers:
            listing = re.compile(f"name={node.name},.*peer_address=.*:{node.peer_address.port},")
            while not any(map(listing.match, node.info().values())):
                yield f"the new address of {node} to be listed"

    scene.chores.append(await_listing())


def damage(scene: Scene[Rankd]) -> Iterator[str]:
    """A node that gives its files up repairs itself, or now and then gets its file back.

    All run long it is the same minority that is damaged, since nothing is promised otherwise.
    """
    voters = scene.system.with_role("voter")
    minority = voters[:(len(voters) - 1) // 2] + scene.system.with_role("replica")
    refusals, accounts = {}, []
    for node in scene.chance.sample(minority, scene.chance.randint(1, len(minority))):
        harm = Damage(node, scene.chance)
        if not _starts_despite_damage(node):
            refusals[node] = harm
        accounts.append(f"{node.name}: {harm.description}, and it "
                        + ("began a repair" if node in refusals else "started"))

    leader = scene.roles.leader()
    loses_leader = scene.chance.random() < 0.5 and scene.system.nodes[leader] not in refusals
    for victim in _killed(scene.system, [leader] if loses_leader else []):
        yield "; ".join(accounts) + (f"; then {victim} was killed" if victim else "")
    for node, harm in refusals.items():
        if scene.chance.random() < 0.25 and time.monotonic() < harm.time + UNREPLACED_S:
            node.process.kill()
            harm.undo()
            node.start()
        else:
            scene.chores.append(scene.operator().await_repair(node))


def _starts_despite_damage(node: Node) -> bool:
    """It has checked all its files by the time that it answers."""
    return "repairing this node" not in node.start().process.output()


def old_copy(scene: Scene[Rankd]) -> Iterator[str]:
    node = scene.chance.choice(scene.system.with_role("voter"))
    node.process.kill()
    copy = Path(shutil.copytree(node.directory, f"{node.directory}.copy"))
    node.start()
    yield f"{node.name} is copied"
    scene.chores.append(scene.operator().put_back(node, copy))


def _operating(procedure: Callable[[Operator, Node], Procedure]
               ) -> Callable[[Scene[Rankd]], Iterator[str]]:
    """A fault that repeats the procedure while it lasts, on the leader or on any node."""
    def inject(scene: Scene[Rankd]) -> Iterator[str]:
        operator = scene.operator()
        in_force = True

        def repeat() -> Procedure:
            while True:
                name = scene.chance.choice([scene.roles.leader(), *scene.shuffled()[:2]])
                operator.kills_left = int(scene.chance.random() < 0.3)
                yield from procedure(operator, scene.system.nodes[name])
                yield from operator.linger()
                if not in_force:
                    return

        scene.chores.append(repeat())
        yield ""
        in_force = False

    return inject


def failover(scene: Scene[RedisPair]) -> Iterator[str]:
    """What Sentinel does when it loses sight of the primary."""
    pair = scene.system
    with scene.dropping(_between([pair.primary], [pair.replica])):
        yield f"{pair.primary} | {pair.replica}, and at the end {pair.replica} is promoted"
        pair.promote_replica()
    pair.attach_replica()


RANKD_FAULTS = {
    "halves": Fault(halves, "network", 2, "the nodes split into two sides"),
    "isolate-leader": Fault(isolate_leader, "network", 2, "the leader reaches no other node"),
    "isolate-follower": Fault(isolate_follower, "network", 2, "so with one that does not lead"),
    "bridge": Fault(bridge, "network", 3, "two sides, and one node that reaches both"),
    "ring": Fault(ring, "network", 4, "each node reaches a different majority"),
    "one-way": Fault(one_way, "network", 2, "packets between two sides pass one way only"),
    "loss": Fault(loss, "network", 2, "5 to 30% of packets between nodes are lost"),
    "kill": Fault(kill, "process", 1, "SIGKILL to the leader, or to any nodes up to all"),
    "terminate": Fault(terminate, "process", 1, "SIGTERM to the leader"),
    "pause": Fault(pause, "process", 1, "SIGSTOP to the leader, or to any nodes up to all"),
    "slow-lookups": Fault(slow_lookups, "process", 2,
                          "name lookups are slow or hang, and the leader is restarted"),
    "move": Fault(move, "process", 2, "the leader, or any nodes up to all, get new addresses"),
    "starve": Fault(starve, "process", 1, "the leader, or any nodes, run for only 10 ms at a time"),
    "slow-disk": Fault(slow_disk, "process", 1, "their syncs take 40 to 500 ms"),
    "hung-disk": Fault(hung_disk, "process", 1, "their syncs do not return"),
    "clock-step": Fault(clock_step, "process", 1, "their clocks step by up to a year, and back"),
    "damage": Fault(damage, "process", 3, "a file is flipped, cut or deleted on a minority"),
    "hand-over": Fault(_operating(Operator.hand_over), "process", 2, "RAFT TRANSFER"),
    "change-role": Fault(_operating(Operator.change_role), "process", 2,
                         "RAFT DEMOTE and PROMOTE"),
    "remove": Fault(_operating(Operator.remove_and_rejoin), "process", 2,
                    "RAFT REMOVE, after which the node joins again"),
    "wipe": Fault(_operating(Operator.wipe), "process", 3,
                  "a node loses its disk, and repairs itself"),
    "old-copy": Fault(old_copy, "process", 3,
                      "a voter is put back to an old copy of its disk, and repairs itself"),
}
REDIS_FAULTS = {
    "failover": Fault(failover, "network", 2, "the replica is cut off, and then promoted"),
}


class Nemesis:
    """Deals faults from a shuffled deck, so that each has its turn before any has another."""

    def __init__(self, scene: Scene[System], faults: Mapping[str, Fault]) -> None:
        self._scene = scene
        self._faults = faults
        self._history = scene.history
        # The schedule's own, since how much chance a fault uses up depends on what it finds.
        self._chance = Random(scene.chance.random())
        self._deck: list[str] = []
        self._is_first_deal = True

    def run(self, duration_s: float, pace_s: float) -> None:
        """A fault lasts `pace_s` on average. All are undone when this returns."""
        deadline = time.monotonic() + duration_s

        def wait(least: float, most: float) -> bool:
            left = deadline - time.monotonic()
            self._pass_time(min(pace_s * self._chance.uniform(least, most), left))
            return time.monotonic() < deadline

        while wait(0.2, 0.8):
            if not self._faults:
                continue
            with ExitStack() as in_force:
                first = self._peek()
                in_force.enter_context(self._inject())
                if wait(0.2, 1.8) and self._peek().layer != first.layer:
                    in_force.enter_context(self._inject())
                    wait(0.2, 1.0)
            began = time.monotonic()
            self._finish_chores()
            if self._deck and self._is_first_deal:  # or one repair could use up a short run
                deadline += time.monotonic() - began
            self._is_first_deal &= bool(self._deck)

    def _advance_chores(self) -> str | None:
        """Returns what they are waiting for, unless all are done."""
        chores = self._scene.chores
        while chores:
            if awaited := next(chores[0], None):
                return awaited
            chores.popleft()
        return None

    def _pass_time(self, duration_s: float) -> None:
        until = time.monotonic() + duration_s
        while time.monotonic() < until:
            self._advance_chores()
            time.sleep(CHORE_POLL_S)

    def _finish_chores(self) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while awaited := self._advance_chores():
            assert time.monotonic() < deadline, \
                f"waited {PATIENCE_S:.0f} s, with no fault in force, for {awaited}"
            time.sleep(CHORE_POLL_S)

    def _peek(self) -> Fault:
        self._deck = self._deck or self._chance.sample(list(self._faults), len(self._faults))
        return self._faults[self._deck[-1]]

    @contextmanager
    def _inject(self) -> Iterator[None]:
        episode = Episode(self._deck.pop())
        self._history.begin(episode)
        try:
            with contextmanager(self._faults[episode.name].inject)(self._scene) as episode.detail:
                yield
        finally:
            self._history.end(episode)
