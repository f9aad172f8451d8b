"""Proxies for peer links, which can cut a node off without telling anyone.

A cut link behaves as TCP does in a partition: bytes and closes are held up, nothing is reset, and
all of it arrives once the link heals. Every node is dialled at one proxy, whoever dials, so the
links that a node opened itself are recognised by the sockets that its process holds.
"""

import contextlib
import socket
import threading
from dataclasses import dataclass

import psutil

from harness.address import Address


@dataclass(frozen=True)
class _Link:
    dialler: Address
    proxy: Address
    target: Address


class PeerNetwork:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._isolated: dict[Address, int] = {}
        self._is_cut: dict[_Link, bool] = {}
        self._sockets: set[socket.socket] = set()

    def __enter__(self) -> "PeerNetwork":
        return self

    def __exit__(self, *exception: object) -> None:
        with self._changed:
            for open_socket in self._sockets:
                _shut(open_socket)
        self.heal()

    def forward(self, proxy: Address, target: Address) -> None:
        listener = socket.create_server(proxy)
        with self._changed:
            self._sockets.add(listener)
        threading.Thread(target=self._accept, args=(listener, proxy, target), daemon=True).start()

    def isolate(self, target: Address, pid: int) -> None:
        """Silences every link to `target` or from process `pid`, present and future."""
        with self._changed:
            self._isolated[target] = pid
            self._is_cut.clear()

    def heal(self) -> None:
        with self._changed:
            self._isolated.clear()
            self._is_cut.clear()
            self._changed.notify_all()

    def _wait_until_whole(self, link: _Link) -> None:
        def is_whole() -> bool:
            if link not in self._is_cut:
                self._is_cut[link] = link.target in self._isolated or any(
                    _dialled(pid, link) for pid in self._isolated.values())
            return not self._is_cut[link]

        with self._changed:
            self._changed.wait_for(is_whole)

    def _accept(self, listener: socket.socket, proxy: Address, target: Address) -> None:
        with listener, contextlib.suppress(OSError):
            while True:
                near, dialler = listener.accept()
                link = _Link(Address(*dialler), proxy, target)
                threading.Thread(target=self._carry, args=(link, near), daemon=True).start()

    def _carry(self, link: _Link, near: socket.socket) -> None:
        self._wait_until_whole(link)
        with near, contextlib.suppress(OSError), socket.create_connection(link.target) as far:
            with self._changed:
                self._sockets |= {near, far}
            back = threading.Thread(target=self._pump, args=(link, far, near), daemon=True)
            back.start()
            self._pump(link, near, far)
            back.join()

    def _pump(self, link: _Link, source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                self._wait_until_whole(link)
                sink.sendall(data)
        self._wait_until_whole(link)
        _shut(sink)


def _dialled(pid: int, link: _Link) -> bool:
    try:
        connections = psutil.Process(pid).connections("tcp4")
    except psutil.NoSuchProcess:
        return False
    return any((each.laddr, each.raddr) == (link.dialler, link.proxy) for each in connections)


def _shut(open_socket: socket.socket) -> None:
    """Unlike close(), this wakes a thread that is blocked on the socket."""
    with contextlib.suppress(OSError):
        open_socket.shutdown(socket.SHUT_RDWR)
