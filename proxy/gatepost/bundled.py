"""Finds the policies, profiles and mocks that ship with Gatepost."""

from pathlib import Path
from typing import Literal

_PACKAGE = Path(__file__).parent


def folder(name: Literal["policies", "upstreams", "mock_servers"]) -> Path:
    """A wheel carries them inside the package; a checkout keeps them at its root."""
    packaged = _PACKAGE / "_bundled" / name
    return packaged if packaged.is_dir() else _PACKAGE.parent.parent / name
