"""The certificate authorities that Gatepost trusts when it connects."""

import ssl
from functools import cache
from pathlib import Path

import certifi

from gatepost.errors import UsageError


def client_context(ca: Path | None, place: str) -> ssl.SSLContext:
    """The system's authorities, which SSL_CERT_FILE replaces, and those in `ca`."""
    if ca is None:
        return _shared_context()
    context = _system_context()
    try:
        context.load_verify_locations(ca)
    except OSError as error:
        raise UsageError(f"{place}: cannot read PEM certificates from {ca}: {error.strerror}") from None
    return context


def _system_context() -> ssl.SSLContext:
    context = ssl.create_default_context()
    if not context.cert_store_stats()["x509_ca"] and not ssl.get_default_verify_paths().cafile:
        context.load_verify_locations(certifi.where())  # python.org's macOS build comes with none
    return context


_shared_context = cache(_system_context)
