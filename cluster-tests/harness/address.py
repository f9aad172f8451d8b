"""Loopback addresses that stay free for as long as a test needs them."""

import socket
from typing import NamedTuple

LOOPBACK = "127.0.0.1"


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def reserve_port(host: str, port: int = 0) -> socket.socket:
    """Binds a socket that never listens.

    While it is open, Linux gives the port to no other reservation and to no outgoing connection,
    yet a server that sets SO_REUSEADDR can listen there. So tests can run side by side, and a
    killed node finds its ports free when it comes back.
    """
    holder = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        holder.bind((host, port))
    except OSError:
        holder.close()
        raise
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    return holder


def has_ipv6() -> bool:
    try:
        reserve_port("::1").close()
    except OSError:
        return False
    return True
