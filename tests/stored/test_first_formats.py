"""What the first release stored must open, whole, in every later one. Never regenerate these files."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.harness import gatepost, refusal, run, scripted, upstream, write_config

FIRST = Path(__file__).with_name("1")


@pytest.fixture
def config(tmp_path):
    shutil.copytree(FIRST, tmp_path, dirs_exist_ok=True)
    with closing(sqlite3.connect(tmp_path / "state" / "store.db")) as store:
        store.executescript((FIRST / "store.sql").read_text())
    return write_config(tmp_path, upstreams={"one": upstream(scripted())})


def test_the_audit_log_verifies_and_answers(config):
    assert gatepost("audit", "verify", "--head", FIRST / "head.json").returncode == 0
    calls = json.loads(gatepost("audit", "query", "--json").stdout)
    assert [(call["tool"], call["outcome"]) for call in calls] == [("echo", "ok"), ("absent", "rejected")]


def test_the_lock_file_still_matches(config):
    assert gatepost("pins", "check", "-c", config).returncode == 0


def test_the_pins_still_approve_what_they_did_and_nothing_else(config, tmp_path):
    (tmp_path / "gatepost.lock").unlink()
    for part in ("audit", "keys"):  # without its private key, that log cannot be continued
        shutil.rmtree(tmp_path / "state" / part)
    with run("-c", config) as client:
        assert not refusal(client.call("change"))
        assert refusal(client.call("added"))["code"] == "pin_pending"
