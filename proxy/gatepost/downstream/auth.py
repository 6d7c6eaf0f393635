"""Finds out who is calling, from an API key or an OIDC access token."""

import hashlib
import logging
import time
from typing import TYPE_CHECKING
from urllib.parse import quote, urlsplit

from gatepost.config.model import Auth, Config, Oidc
from gatepost.pipeline.call import ANONYMOUS, Caller
from gatepost.pipeline.guard import Record
from gatepost.wire.codec import Json

if TYPE_CHECKING:
    from gatepost.downstream.oidc import TokenVerifier

log = logging.getLogger("gatepost")

WELL_KNOWN = "/.well-known/oauth-protected-resource"
FAILURES_LOGGED = 20  # a minute; the rest are counted, so that nobody can fill the disk


class Unauthorized(Exception):
    """Answer with `status`, and `challenge` as WWW-Authenticate. `reason` quotes nothing from the request."""

    def __init__(self, status: int, challenge: str, reason: str) -> None:
        super().__init__(reason)
        self.status = status
        self.challenge = challenge
        self.reason = reason


class Authenticator:
    def __init__(self, config: Config, record: Record) -> None:
        # An `auth` section whose last key was removed admits nobody, rather than everybody.
        self._open = config.auth is None
        auth = config.auth or Auth()
        self._keys = {key.sha256.lower(): Caller(f"key:{key.id}", key.roles) for key in auth.keys}
        self._oidc = auth.oidc
        self._failures = _FailureLog(record)
        self._verifier: TokenVerifier | None = None
        if auth.oidc:
            from gatepost.downstream import oidc

            self._verifier = oidc.TokenVerifier(auth.oidc)

    async def caller(self, authorization: str | None, peer: str) -> Caller:
        if self._open:
            return ANONYMOUS
        try:
            token = self._bearer(authorization)
            # Timing can leak only how the digest begins, which says nothing about the key.
            digest = hashlib.sha256(token.encode()).hexdigest()
            return self._keys.get(digest) or await self._by_token(token, digest)
        except Unauthorized as failure:
            self._failures.add(peer, failure)
            raise

    def metadata(self, path: str) -> Json | None:
        """The RFC 9728 document, if `path` is one at which clients look for it."""
        oidc = self._oidc
        if oidc is None or not (path == WELL_KNOWN or path.startswith(WELL_KNOWN + "/")):
            return None
        return {
            "resource": oidc.audience,
            "authorization_servers": [oidc.issuer],
            "bearer_methods_supported": ["header"],
            **({"scopes_supported": list(oidc.scopes)} if oidc.scopes else {}),
        }

    async def close(self) -> None:
        self._failures.flush()
        if self._verifier:
            await self._verifier.close()

    def _bearer(self, authorization: str | None) -> str:
        words = (authorization or "").split()
        if not words or words[0].lower() != "bearer":
            raise self._refuse(401, None, "sign in: send the header Authorization: Bearer TOKEN")
        if len(words) != 2 or not words[1].isascii():
            raise self._refuse(400, "invalid_request", "the Authorization header must hold one bearer token")
        return words[1]

    async def _by_token(self, token: str, digest: str) -> Caller:
        if self._verifier is None or token.count(".") != 2:
            raise self._refuse(401, "invalid_token", "the key is not known")
        verdict = await self._verifier.verify(token, digest)
        if isinstance(verdict, Caller):
            return verdict
        raise self._refuse(*verdict)

    def _refuse(self, status: int, error: str | None, reason: str) -> Unauthorized:
        fields = {"error": error, "error_description": error and reason}
        if self._oidc:
            fields |= {"resource_metadata": _metadata_url(self._oidc), "scope": " ".join(self._oidc.scopes)}
        listed = ", ".join(f'{name}="{value}"' for name, value in fields.items() if value)
        return Unauthorized(status, "Bearer " + (listed or 'realm="gatepost"'), reason)


def _metadata_url(oidc: Oidc) -> str | None:
    """From the audience, never from the request's Host header."""
    audience = urlsplit(oidc.audience)
    if audience.scheme not in ("http", "https"):
        return None
    return f"{audience.scheme}://{audience.netloc}{WELL_KNOWN}{quote(audience.path.rstrip('/'), safe='/%')}"


class _FailureLog:
    def __init__(self, record: Record) -> None:
        self._record = record
        self._minute_ends = 0.0
        self._count = 0

    def add(self, peer: str, failure: Unauthorized) -> None:
        if time.monotonic() >= self._minute_ends:
            self.flush()
            self._minute_ends = time.monotonic() + 60
        self._count += 1
        if self._count <= FAILURES_LOGGED:
            self._record("auth_failed", {"peer": peer, "status": failure.status, "reason": failure.reason})
            log.warning("refused a sign-in from %s: %s", peer, failure.reason)

    def flush(self) -> None:
        unlogged, self._count = self._count - FAILURES_LOGGED, 0
        if unlogged > 0:
            reason = f"{unlogged} more sign-ins failed within a minute"
            self._record("auth_failed", {"reason": reason, "suppressed": unlogged})
            log.warning(reason)
