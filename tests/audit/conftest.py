import pytest


@pytest.fixture
def state(tmp_path):
    """Also what GATEPOST_STATE_DIR names."""
    return tmp_path / "state"
