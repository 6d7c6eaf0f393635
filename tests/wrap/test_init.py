import re
from pathlib import Path

import pytest

from gatepost.config.load import default_config_file, load_config

FOLDER = Path(__file__).with_name("clients")


def uncomment(file):
    file.write_text(re.sub(r"(?m)^( +)# ", r"\1", file.read_text("utf-8")), "utf-8")


def test_the_starter_passes_check_and_its_own_tests(desktop):
    assert desktop.process("init").returncode == 0
    assert len(default_config_file().read_text().splitlines()) < 25
    assert desktop.process("check").returncode == 0
    assert desktop.process("policy", "test").returncode == 0
    policy = default_config_file().with_name("policy") / "main.rego"
    policy.write_text(policy.read_text().replace("delete|", ""))
    assert desktop.process("policy", "test").returncode == 1


def test_its_example_works_once_uncommented(desktop):
    desktop.run("init")
    uncomment(default_config_file())
    assert load_config(None).upstreams["files"].tools["write_file"].ask


@pytest.mark.parametrize("sample", sorted(file.relative_to(FOLDER) for file in FOLDER.glob("*/*")), ids=str)
def test_from_a_client_it_copies_no_secret_and_uses_wraps_names(desktop, sample):
    file = desktop.put(sample, sample)
    output = desktop.run("init", "--from", file).output
    assert not re.search("fake-(?!client-id)", default_config_file().read_text("utf-8") + output)
    uncomment(default_config_file())
    upstreams = load_config(None).upstreams
    assert upstreams
    for entry in desktop.entries("wrap", file):
        assert (entry["name"] or entry["entry"]) in upstreams or f"Left out: {entry['entry']} " in output


def test_the_servers_start_as_before_once_the_variables_are_set(desktop, monkeypatch):
    desktop.put(".claude.json", Path("claude-code/user.claude.json"))
    output = desktop.run("init", "--from", "Claude Code").output
    assert "CONTEXT7_API_KEY DB_PASSWORD" in output
    monkeypatch.setenv("DB_PASSWORD", "pw")
    upstreams = load_config(None).upstreams
    assert upstreams["db"].args[-1] == "postgresql://shop:pw@db.example.com/shop"
    assert upstreams["db-blog"].cwd.parts[-2:] == ("src", "blog")


def test_a_suggested_profile_takes_the_servers_folders(desktop):
    args = ["/opt/server-filesystem/dist/index.js", str(desktop.home)]
    file = desktop.put("mcp.json", {"files": {"command": "node", "args": args}})
    assert "'filesystem' suits files" in desktop.run("init", "--from", file).output
    assert load_config(None).upstreams["files"].profile is None
    uncomment(default_config_file())
    assert load_config(None).upstreams["files"].tools["*"].arguments["path"].path.inside == (args[1],)


def test_a_wrapped_file_gives_the_same_config(desktop):
    desktop.put(".gemini/settings.json", Path("gemini-cli/settings.json"))
    desktop.run("init", "--from", "gemini-cli", "-c", "before.yaml")
    desktop.entries("wrap")
    desktop.run("init", "--from", "gemini-cli", "-c", "after.yaml")
    assert Path("after.yaml").read_text() == Path("before.yaml").read_text()
    assert load_config(Path("after.yaml")).upstreams["tickets"].only == ("search", "get_ticket")


def test_it_destroys_nothing(desktop):
    file = desktop.put(default_config_file(), "mine")
    policy = desktop.put(file.with_name("policy") / "main.rego", "also mine")
    assert "--force" in desktop.run("init").error
    for _ in range(2):
        assert desktop.run("init", "--force").error is None
    assert (file.with_name("gatepost.yaml.1.bak").read_text(), policy.read_text()) == ("mine", "also mine")


def test_a_wrong_source_writes_nothing(desktop):
    assert "Did you mean 'cursor'?" in desktop.run("init", "--from", "curser").error
    assert "no config of Cursor" in desktop.run("init", "--from", "cursor").error
    assert "not valid JSON" in desktop.run("init", "--from", desktop.put("bad.json", "{")).error
    assert not default_config_file().parent.exists()
