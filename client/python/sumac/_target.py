"""What a target's text, and the environment, say of the way to it."""

import ipaddress
import os
import re

_SOCKET = re.compile(r"unix(-abstract)?:.*")
_ADDRESS = re.compile(r"(localhost|[\d.]+|\[.*\])(:\d+)?")


def is_one_server(target: str) -> bool:
    """Whether it is an address, and not a name or a list that may stand for several."""
    return bool(_SOCKET.fullmatch(target) or _ADDRESS.fullmatch(target))


def is_loopback(target: str) -> bool:
    """Whether it can only be on this machine, which no proxy could reach."""
    return bool(_SOCKET.fullmatch(target)) or all(map(_is_loopback_host, _hosts(target)))


def proxy_variable(target: str) -> str | None:
    """The environment variable with the proxy through which gRPC connects to it."""
    # gRPC also takes ranges of addresses there. We only explain its failures, and can do without.
    exempt = os.environ.get("no_grpc_proxy", os.environ.get("no_proxy", ""))  # noqa: SIM112
    suffixes = tuple(filter(None, map(str.strip, exempt.lower().split(","))))
    if is_loopback(target) or _hosts(target)[0].endswith(suffixes):
        return None
    for variable in "grpc_proxy", "https_proxy", "http_proxy":
        if variable in os.environ:
            return variable if os.environ[variable] else None
    return None


def _hosts(target: str) -> list[str]:
    addresses = re.sub(r"^(dns|ipv4|ipv6):", "", target).rpartition("/")[2].lower().split(",")
    return [a[1:].partition("]")[0] if a[:1] == "[" else a.partition(":")[0] for a in addresses]


def _is_loopback_host(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host}".removesuffix(".").endswith(".localhost")
    # A server that listens on every interface prints an address of zeros, which leads to it too.
    return address.is_loopback or address.is_unspecified
