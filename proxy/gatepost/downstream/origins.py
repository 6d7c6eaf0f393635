"""Keeps web pages from reaching the endpoint through their visitors' browsers."""

from collections.abc import Sequence
from functools import lru_cache
from urllib.parse import urlsplit

from gatepost.config.globs import matches
from gatepost.config.model import Config
from gatepost.config.values import is_loopback


class Origins:
    def __init__(self, config: Config) -> None:
        audience = config.auth and config.auth.oidc and urlsplit(config.auth.oidc.audience).hostname
        self._hosts = [each.lower() for each in (*config.allowed_hosts, audience or "") if each]
        self._origins = [each.lower().rstrip("/") for each in config.allowed_origins]
        self.objection = lru_cache(maxsize=256)(self._objection)

    def is_listed(self, origin: str) -> bool:
        return _matches(origin.lower(), self._origins)

    def _objection(self, host: str, origin: str | None, own_address: str) -> str | None:
        name = _host_name(host.lower())
        if not (is_loopback(name) or name == own_address or _matches(name, self._hosts)) and not _matches(
            host.lower(), self._hosts
        ):
            return "This Host is not allowed: add it to allowed_hosts"
        if origin is None or self.is_listed(origin):
            return None
        scheme, _, rest = origin.lower().partition("://")
        if scheme in ("http", "https") and is_loopback(_host_name(rest)):
            return None
        return "This Origin is not allowed: add it to allowed_origins"


def _host_name(authority: str) -> str:
    name, _, port = authority.rpartition(":")
    return (name if name and port.isdigit() else authority).removeprefix("[").removesuffix("]")


def _matches(text: str, patterns: Sequence[str]) -> bool:
    return any(matches(text, pattern) for pattern in patterns)
