import hashlib
import signal

import pytest

# A shell's background job ignores Ctrl-C, and so would every command that a test starts.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    """No test reads or writes the developer's own config and state."""
    monkeypatch.setenv("GATEPOST_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config-home"))
    monkeypatch.setenv("WIN_PD_OVERRIDE_LOCAL_APPDATA", str(tmp_path / "config-home"))
    monkeypatch.delenv("GATEPOST_CONFIG", raising=False)


@pytest.fixture
def two_keys():
    """Config for the callers key:ann and key:bob, whose keys are their names."""
    keys = [{"id": name, "sha256": hashlib.sha256(name.encode()).hexdigest()} for name in ("ann", "bob")]
    return {"auth": {"keys": keys}}
