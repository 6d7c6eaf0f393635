"""Which `Host` a port answers to. Any site can point a name of its own at our address."""

from collections.abc import Iterable

from gatepost.config.globs import matches
from gatepost.config.values import is_loopback


def host_name(authority: str) -> str:
    """Without its port and brackets. What is malformed stays whole, and so names no host of ours."""
    name, _, port = authority.rpartition(":")
    return (name if name and port.isdigit() else authority).lower().removeprefix("[").removesuffix("]")


def is_allowed_host(host: str, allowed: Iterable[str]) -> bool:
    """`allowed` holds names and globs, with or without a port. Loopback needs no mention."""
    name = host_name(host)
    return is_loopback(name) or any(
        matches(text, pattern.lower()) for pattern in allowed for text in (name, host.lower())
    )
