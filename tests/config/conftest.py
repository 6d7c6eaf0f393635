import pytest

from gatepost.config.load import load_config
from gatepost.errors import UsageError


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("USERPROFILE", str(tmp_path / "home"))
    return tmp_path / "gatepost.yaml"


@pytest.fixture
def load(file):
    def load(text):
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(file)

    return load


@pytest.fixture
def refusal(load, file):
    """The message for a file that must not load, from its line number on."""

    def refusal(text):
        with pytest.raises(UsageError) as caught:
            load(text)
        assert str(caught.value).startswith(f"{file}:")
        return str(caught.value).removeprefix(f"{file}:")

    return refusal
