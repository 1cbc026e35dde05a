"""Claiming a port."""

import socket

from seqflow.errors import InputError

LOOPBACK = "127.0.0.1"


def listen(port: int | None, usual: int = 0, host: str = LOOPBACK) -> socket.socket:
    """On `port` if one was asked for; otherwise on the usual one, or any that is free."""
    try:
        listener = socket.create_server((host, usual if port is None else port))
    except (OSError, OverflowError) as error:
        if port is None and usual:
            return listen(0, host=host)
        raise InputError(f"Cannot listen on {host}, port {port}: {error}. Name another.") from None
    # Its connections inherit this. Without it, each answer would wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
