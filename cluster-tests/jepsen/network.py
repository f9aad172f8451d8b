"""A private network: a namespace for each node, on a bridge in a namespace for this process.

The namespaces have no names and no link to the machine's own network. So runs cannot collide,
the machine's firewall is out of reach, and the kernel removes everything when the run ends,
however it ends.
"""

import ctypes
import itertools
import os
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

CLONE_NEWUSER = 0x10000000
CLONE_NEWNET = 0x40000000
SUBNET = "10.77.0"


class NoNetwork(Exception):
    """This machine does not allow it. Loopback still works."""


class Host(NamedTuple):
    ip: str
    launcher: Sequence[str]


class Network:
    """Moves this process into the network for good, and so must be made before any thread."""

    def __init__(self, size: int) -> None:
        self._tables = itertools.count()
        # Where Debian keeps ip and nft, and only root looks.
        os.environ["PATH"] += ":/usr/sbin:/sbin"
        try:
            _run("ip", "-Version")
            if os.geteuid() != 0:
                _become_root_of_a_user_namespace()
            namespaces = [_enter_new_namespace() for _ in range(size + 1)][:-1]
            _ip((), "link add switch type bridge", f"address add {SUBNET}.254/24 dev switch",
                "link set switch up")
            self.hosts = [_plug_in(number, path) for number, path in enumerate(namespaces, 1)]
            with self.dropping([(self.hosts[0].ip, self.hosts[0].ip)], percent=1):
                pass  # the kernel has every part of nftables that faults need
        except OSError as error:
            raise NoNetwork(error)

    @contextmanager
    def dropping(self, routes: Iterable[tuple[str, str]], percent: int = 100) -> Iterator[None]:
        """Drops that share of the packets from each first address to its second."""
        table = f"table bridge fault{next(self._tables)}"
        pairs = ", ".join(f"{source} . {target}" for source, target in routes)
        share = f"numgen random mod 100 < {percent}" if percent < 100 else ""
        _run("nft", "-f", "-", script=f"""{table} {{
            chain forward {{
                type filter hook forward priority 0
                ip saddr . ip daddr {{ {pairs} }} {share} drop
            }}
        }}\n""")
        try:
            yield
        finally:
            _run("nft", f"delete {table}")


def _run(*command: str, script: str = "") -> None:
    result = subprocess.run(command, input=script, text=True, capture_output=True)
    if result.returncode != 0:
        raise OSError(f"{' '.join(command)}: {result.stderr.strip()}")


def _ip(launcher: Sequence[str], *commands: str) -> None:
    _run(*launcher, "ip", "-batch", "-", script="\n".join(commands))


def _unshare(flags: int) -> None:
    if ctypes.CDLL(None, use_errno=True).unshare(flags) != 0:
        raise OSError(f"unshare: {os.strerror(ctypes.get_errno())}")


def _become_root_of_a_user_namespace() -> None:
    user, group = os.geteuid(), os.getegid()
    _unshare(CLONE_NEWUSER)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"0 {user} 1")
    Path("/proc/self/gid_map").write_text(f"0 {group} 1")


def _enter_new_namespace() -> str:
    """Returns a path to it, through a descriptor that keeps it alive as long as this process."""
    _unshare(CLONE_NEWNET)
    _ip((), "link set lo up")
    return f"/proc/{os.getpid()}/fd/{os.open('/proc/self/ns/net', os.O_RDONLY)}"


def _plug_in(number: int, namespace: str) -> Host:
    host = Host(f"{SUBNET}.{number}", ("nsenter", f"--net={namespace}"))
    _ip((), f"link add port{number} type veth peer name eth0 netns {namespace}",
        f"link set port{number} master switch up")
    _ip(host.launcher, f"address add {host.ip}/24 dev eth0", "link set eth0 up")
    return host
