"""Callers for a gateway under test. Each one's API key is its name with `-key`."""

import hashlib

from tests.support.harness import refusal


def key_auth(**roles):
    digest = {name: hashlib.sha256(f"{name}-key".encode()).hexdigest() for name in roles}
    return {"keys": [{"id": name, "sha256": digest[name], "roles": roles[name]} for name in roles]}


def verdict(response):
    """The refusal's code, or `ok`, or the HTTP status of any other failure."""
    if refused := refusal(response):
        return refused["code"]
    return "ok" if "result" in response and not response["result"].get("isError") else response.get("status")
