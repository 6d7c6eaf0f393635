import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from gatepost.cli.main import build
from gatepost.errors import GatepostError

SAMPLES = Path(__file__).with_name("clients")


class Desktop:
    """A home folder of its own, and the commands run in it."""

    def __init__(self, home):
        self.home = home
        self.program = shutil.which("gatepost", path=os.path.dirname(sys.executable))

    def put(self, relative, content):
        """`content`: a sample's path, text or bytes, or the servers of an `mcpServers` block."""
        if isinstance(content, dict):
            content = json.dumps({"mcpServers": content}, indent=2)
        if isinstance(content, Path):
            content = (SAMPLES / content).read_bytes()
        file = self.home / relative
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def run(self, *words, answer=""):
        """In this process, which is quick. `error` is the message that the command ended with."""
        result = CliRunner().invoke(build(words[0]), [*map(str, words)], input=answer)
        if not isinstance(result.exception, GatepostError | SystemExit | None):
            raise result.exception
        result.error = str(result.exception) if isinstance(result.exception, GatepostError) else None
        return result

    def entries(self, *words):
        """Goes ahead, and gives what the command did to each entry."""
        result = self.run(*words, "--yes", "--json")
        assert result.error is None
        return [entry for file in json.loads(result.stdout)["files"] for entry in file["entries"]]

    def process(self, *words, answer=""):
        command = [self.program, *map(str, words)]
        return subprocess.run(command, input=answer, capture_output=True, encoding="utf-8", check=False)


@pytest.fixture
def desktop(tmp_path, monkeypatch):
    home = tmp_path / "home"
    (home / "work").mkdir(parents=True)
    monkeypatch.chdir(home / "work")
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home))
    for name in ("APPDATA", "LOCALAPPDATA", "CODEX_HOME", "CLAUDE_CONFIG_DIR", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("WIN_PD_OVERRIDE_LOCAL_APPDATA", str(home / "AppData" / "Local"))
    return Desktop(home)
