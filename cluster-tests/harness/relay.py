"""A proxy for a client's connections, which can stop at a chosen request."""

import contextlib
import socket
import threading
from collections.abc import Callable

from harness.address import Address
from harness.sandbox import Sandbox
from harness.waiting import wait_for


class Relay:
    def __init__(self, sandbox: Sandbox, server: Address) -> None:
        self.address = sandbox.address()
        self.replies = bytearray()
        self.edit_replies: Callable[[bytes], bytes] = bytes
        self._server = server
        self._marker = b""
        self._occurrences_left = 0
        self._flowing = threading.Event()
        self._flowing.set()
        self._listener = sandbox.resources.enter_context(socket.create_server(self.address))
        sandbox.resources.callback(self._listener.shutdown, socket.SHUT_RDWR)
        sandbox.resources.callback(self.resume)
        threading.Thread(target=self._accept, daemon=True).start()

    def stop_before(self, marker: bytes, occurrence: int = 1) -> None:
        self._marker, self._occurrences_left = marker, occurrence

    def wait_until_stopped(self) -> None:
        wait_for(f"a request with {self._marker!r}", lambda: not self._flowing.is_set())

    def resume(self) -> None:
        self._flowing.set()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]],
                                 daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, contextlib.suppress(OSError), socket.create_connection(self._server) as server:
            for end in client, server:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._carry, args=[server, client, self._on_reply],
                             daemon=True).start()
            self._carry(client, server, self._on_request)

    def _on_request(self, data: bytes) -> bytes:
        if self._occurrences_left > 0:
            self._occurrences_left -= data.count(self._marker)
            if self._occurrences_left <= 0:
                self._flowing.clear()
                self._flowing.wait()
        return data

    def _on_reply(self, data: bytes) -> bytes:
        self.replies += data
        return self.edit_replies(data)

    @staticmethod
    def _carry(source: socket.socket, sink: socket.socket, edit: Callable[[bytes], bytes]) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(edit(data))
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
