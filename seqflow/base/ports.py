"""Claiming a port, and reaching one on this machine."""

import ipaddress
import os
import socket

from seqflow.base.errors import InputError

LOOPBACK = "127.0.0.1"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def bypass_proxy_on_loopback() -> None:
    """For this process and its children. Other hosts keep their proxy."""
    from urllib.request import getproxies

    proxies = getproxies()
    if (exempt := proxies.pop("no", "")) == "*" or not proxies.keys() & {"http", "https", "all", "ws", "socks"}:
        return
    for scheme, address in proxies.items():  # the system's own settings are not read once no_proxy is set
        os.environ.setdefault(f"{scheme}_proxy", address)
    hosts = dict.fromkeys([*filter(None, exempt.split(",")), LOOPBACK, "localhost", "::1"])
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = ",".join(hosts)


def listen(port: int | None, usual: int = 0, host: str = LOOPBACK) -> socket.socket:
    """On `port` if one was asked for; otherwise on the usual one, or any that is free."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, usual if port is None else port), family=family)
    except (OSError, OverflowError) as error:
        if port is None and usual:
            return listen(0, host=host)
        raise InputError(f"Cannot listen on {host}, port {port}: {error}. Name another.") from None
    # Its connections inherit this. Without it, each answer would wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
