"""The other built-ins that regorus lacks or reads differently: text, addresses, digests and tokens."""

import base64
import ipaddress
import json
from typing import Any
from urllib.parse import quote_plus, unquote_plus

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


def lower(text: str) -> str:
    """Go maps one character to one, whatever stands beside it."""
    return text.lower() if text.isascii() else "".join(character.lower()[0] for character in text)


def upper(text: str) -> str:
    if text.isascii():
        return text.upper()
    return "".join(next(form for form in (c.upper(), c.title(), c) if len(form) == 1) for c in text)


def narrow(text: str) -> str:
    """As many characters, but none that regorus would count as two."""
    return " " * len(text)


def flatten(items: list[Any]) -> list[Any]:
    return [inner for item in items for inner in (item if isinstance(item, list) else [item])]


def url_encode(text: str) -> str:
    return quote_plus(text)


def url_decode(text: str) -> str:
    for escape in text.split("%")[1:]:
        if len(escape) < 2 or escape[:2].strip("0123456789abcdefABCDEF"):
            raise ValueError("a % must be followed by two hexadecimal digits")
    return unquote_plus(text, errors="strict")


def cidr_contains(outer: str, inner: str) -> bool:
    network, part = _network(outer), _network(inner, bare=True)
    return part.network_address in network and part.broadcast_address in network


def cidr_intersects(one: str, other: str) -> bool:
    first, second = _network(one), _network(other)
    return first.network_address in second or second.network_address in first


def cidr_is_valid(text: object) -> bool:
    try:
        return isinstance(text, str) and _network(text) is not None
    except ValueError:
        return False


def _network(text: str, *, bare: bool = False) -> Network:
    """An IPv4 address mapped into IPv6 is that IPv4 address."""
    _, slash, bits = text.partition("/")
    try:
        if "%" in text or not (bits.isdigit() if slash else bare):
            raise ValueError
        network = ipaddress.ip_network(text, strict=False)
    except ValueError:
        raise ValueError("an operand is no IP address or CIDR range") from None
    if isinstance(network, ipaddress.IPv6Network) and (mapped := network.network_address.ipv4_mapped):
        return ipaddress.IPv4Network((mapped, network.prefixlen - 96))
    return network


def digest(algorithm: str, text: str) -> str:
    import hashlib  # OpenSSL weighs more than the rest of this module

    return hashlib.new(algorithm, text.encode()).hexdigest()


def keyed_digest(algorithm: str, text: str, key: str) -> str:
    import hmac

    return hmac.new(key.encode(), text.encode(), algorithm).hexdigest()


def digests_equal(one: str, other: str) -> bool:
    import hmac

    return hmac.compare_digest(one.encode(), other.encode())


def jwt_decode(token: str) -> list[Any]:
    header, claims, signature = (
        base64.b64decode(part + "=" * (-len(part) % 4), "-_", validate=True) for part in token.split(".")
    )
    parts = [json.loads(header), json.loads(claims)]
    if not all(isinstance(part, dict) for part in parts) or "enc" in parts[0]:
        raise ValueError("the token is no signed JWT")
    return [*parts, signature.hex()]
