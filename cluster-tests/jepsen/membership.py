"""An operator, who changes a cluster's members by the steps of docs/membership.md.

A procedure is a generator that yields what it is waiting for. So one that a partition holds up
does not hold up the faults, and goes on when they are undone.
"""

import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from random import Random

import redis

from harness.client import Client, unavailable
from harness.node import Node
from jepsen.history import Episode
from jepsen.roles import Roles
from jepsen.session import CLIENT_TIMEOUT_S
from jepsen.systems import Rankd

Procedure = Iterator[str]

PASSING_REFUSALS = ("would lose the majority", "no other voter is there")
STATUSES_S = 0.3  # for every node to have told every other how far it is


class Operator:
    """Each procedure leaves the members as the run began with them."""

    def __init__(self, system: Rankd, roles: Roles, episode: Episode, chance: Random) -> None:
        self.kills_left = 0  # of a leader, just as it is asked for a change
        self._system = system
        self._roles = roles
        self._episode = episode
        self._chance = chance

    def hand_over(self, node: Node) -> Procedure:
        is_voter = self._system.members[node.name] == "voter"
        yield from self._insist(node, "TRANSFER", *([node.name] if is_voter else []))

    def change_role(self, node: Node) -> Procedure:
        there, back = "DEMOTE", "PROMOTE"
        if self._system.members[node.name] == "replica":
            there, back = back, there
        yield from self._insist(node, there, node.name)
        yield from self.linger()
        yield from self._insist(node, back, node.name)

    def remove_and_rejoin(self, node: Node) -> Procedure:
        yield from self._insist(node, "REMOVE", node.name)
        yield from _exit_saying(node, "has been removed")
        yield from self.linger()
        node.wipe()
        yield from self._rejoin(node)

    def wipe(self, node: Node) -> Procedure:
        node.process.kill()
        node.wipe()
        self._note(f"{node.name} is wiped")
        node.spawn()
        yield from self.await_repair(node)

    def put_back(self, node: Node, copy: Path) -> Procedure:
        """Once the others have seen it in a later term. Without that, writes may be lost."""
        yield from self._insist(node, "TRANSFER")
        for each in self._system.nodes.values():
            while not self._system.members_known_to(each):
                yield f"{each} to serve"
        time.sleep(STATUSES_S)
        node.process.kill()
        node.wipe()
        shutil.move(copy, node.directory)
        self._note(f"{node.name} is put back")
        node.spawn()
        yield from self.await_repair(node)

    def await_repair(self, node: Node) -> Procedure:
        """The operator only watches."""
        while "joined the cluster" not in node.process.output():
            assert node.process.running(), f"{node} has ended"
            yield f"{node} to replace its old self"
        yield from self._await_role(node)

    def linger(self) -> Procedure:
        until = time.monotonic() + self._chance.uniform(0, 0.4)
        while time.monotonic() < until:
            yield "a moment to pass"

    def _note(self, step: str) -> None:
        self._episode.detail += f"; {step}" if self._episode.detail else step

    def _rejoin(self, node: Node) -> Procedure:
        if "--join" in node.flags:  # its contact may be waiting to be replaced too
            running = [each for each in self._system.nodes.values() if each.process.running()]
            node.flags["--join"] = self._chance.choice(running).peer_address
        node.spawn()
        yield from self._await_role(node)

    def _await_role(self, node: Node) -> Procedure:
        role = self._system.members[node.name]
        while self._system.members_known_to(node).get(node.name) != role:
            yield f"{node} to be a {role} again"
        self._note(f"{node.name} is back")

    def _insist(self, subject: Node, *words: str) -> Procedure:
        while True:
            through = self._chance.choice(list(self._system.nodes.values()))
            reply = self._ask(through, subject, words)
            if reply == "OK" or (words[0] == "REMOVE" and "no member is named" in str(reply)):
                self._note(f"{' '.join(words)} through {through.name}")
                return
            assert reply is None or unavailable(reply) or any(
                text in str(reply) for text in PASSING_REFUSALS), \
                f"{through} answered RAFT {' '.join(words)} with {reply}"
            yield f"RAFT {' '.join(words)} to succeed; {through} answered {reply}"

    def _ask(self, through: Node, subject: Node, words: tuple[str, ...]) -> object:
        """The reply, or None if there was none."""
        victim = None
        try:
            with Client(through.address, CLIENT_TIMEOUT_S) as client:
                client.send(("RAFT", *words))
                victim = self._perhaps_kill_leader(spare=subject)
                return client.receive()
        except (redis.ConnectionError, redis.TimeoutError):
            return None
        finally:
            if victim:
                victim.start()

    def _perhaps_kill_leader(self, spare: Node) -> Node | None:
        leader = self._system.nodes[self._roles.leader()]
        if self.kills_left == 0 or leader is spare or not leader.process.running():
            return None
        self.kills_left -= 1
        time.sleep(self._chance.uniform(0, 0.005))
        leader.process.kill()
        self._note(f"{leader.name} is killed")
        return leader


def _exit_saying(node: Node, text: str) -> Procedure:
    while node.process.running():
        yield f"{node} to exit, saying {text!r}"
    last_words = "".join(node.process.output().splitlines()[-1:])
    assert node.process.wait() != 0 and text in last_words, f"{node} ended with: {last_words}"
