"""What a test needs from outside the checkout."""

import os
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools"
TOOL_PATH = os.pathsep.join([str(TOOLS / "conda" / "bin"), os.environ.get("PATH", "")])

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals, modes, paths or terminals")


def missing(what):
    """CI installs everything, so there an absence is a failure."""
    if os.environ.get("GATEPOST_TEST_ALL"):
        pytest.fail(f"{what} is not installed")
    pytest.skip(f"{what} is not installed; .ci/run installs it")


def program(name):
    return shutil.which(name, path=TOOL_PATH) or missing(name)


def shared(relative):
    """Other people's data lives beside the checkout, and may be absent."""
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"../shared/{relative} is absent")
    return path
