"""Keeps other sites away from the admin port, and tells browsers to run nothing but the console."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gatepost.admin.replies import failure
from gatepost.admin.services import Services
from gatepost.config.hosts import is_allowed_host
from gatepost.config.values import is_loopback

PROBES = ("/metrics", "/healthz", "/readyz")

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Boundary:
    def __init__(self, app: ASGIApp, services: Services) -> None:
        self._app = app
        self._services = services

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_strictly(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app = self._app
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            if not self._is_our_host(scope, headers.get("host", "")):
                app = failure(403, "this host name is not allowed: add it to allowed_hosts")
            elif _is_from_elsewhere(scope, headers):
                app = failure(403, "the console answers only its own page")
        await app(scope, receive, send_strictly)

    def _is_our_host(self, scope: Scope, host: str) -> bool:
        config = self._services.config
        address = scope["server"][0]
        if scope["path"] in PROBES and not is_loopback(address):
            return True  # scrapers use service names that nobody could list
        return is_allowed_host(host, (address, config.admin.listen.host, *config.allowed_hosts))


def _is_from_elsewhere(scope: Scope, headers: Headers) -> bool:
    host = headers.get("host", "").lower()
    # Either scheme, since a proxy in front may end TLS.
    if "origin" in headers and headers["origin"].lower() not in (f"http://{host}", f"https://{host}"):
        return True
    # A link from elsewhere may open the page, which holds no data and does nothing by itself.
    return scope["path"] != "/" and headers.get("sec-fetch-site") in ("cross-site", "same-site")
