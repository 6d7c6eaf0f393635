"""The admin port's routes."""

from starlette.applications import Starlette
from starlette.routing import Route
from starlette.types import ASGIApp

from gatepost.admin.probes import Probes
from gatepost.admin.services import Services
from gatepost.config.model import Address


def admin_app(services: Services) -> ASGIApp:
    probes = Probes(services)
    return Starlette(
        routes=[
            Route("/metrics", probes.metrics),
            Route("/healthz", probes.healthz),
            Route("/readyz", probes.readyz),
        ]
    )


def console_url(services: Services, address: Address) -> str:
    return f"http://{address}/"
