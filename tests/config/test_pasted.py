"""Clients' own files, and blocks pasted from them, as Gatepost's config."""

import json
import tomllib

import pytest

from tests.support.needs import ROOT

SAMPLES = ROOT / "tests" / "wrap" / "clients"


@pytest.fixture
def pasted(load, monkeypatch):
    for name in ("TICKETS_TOKEN", "TICKETS_TENANT", "DATABASE_URI", "REPORTS_DB_URL", "REPORTS_API_KEY"):
        monkeypatch.setenv(name, name.lower())

    def pasted(sample, key="mcpServers"):
        text = (SAMPLES / sample).read_text("utf-8")
        servers = (tomllib.loads if sample.endswith("toml") else json.loads)(text)[key]
        return load(f"mode: enforce\n{key}: {json.dumps(servers, indent=2)}\n").upstreams

    return pasted


def test_claude_desktops_whole_file(load):
    upstreams = load((SAMPLES / "claude-desktop/claude_desktop_config.json").read_bytes()).upstreams
    assert list(upstreams) == ["filesystem", "github", "Team Wiki", "dashai"]
    assert upstreams["Team Wiki"].args[-1] == "Authorization:${AUTH_HEADER}"  # the bridge expands it


def test_a_windows_path_with_spaces_is_one_program(pasted):
    reports = pasted("claude-desktop/claude_desktop_config.windows.json")["reports"]
    assert (reports.command, reports.args) == (
        r"C:\Program Files\nodejs\node.exe",
        (r"C:\tools\reports\index.js",),
    )


def test_claude_codes_variables(pasted):
    upstreams = pasted("claude-code/project.mcp.json")
    assert upstreams["db"].command == "uvx"
    assert upstreams["tickets"].url == "https://tickets.example.com/mcp"
    assert upstreams["tickets"].headers == {"Authorization": "Bearer tickets_token"}


def test_geminis_filters_stay_in_force(pasted):
    upstreams = pasted("gemini-cli/settings.json")
    assert upstreams["reports"].timeout == 30
    assert upstreams["reports"].env == {"DATABASE_URL": "reports_db_url", "API_KEY": "reports_api_key"}
    assert upstreams["reports"].tools["drop_report"].hide
    assert upstreams["tickets"].only == ("search", "get_ticket")


def test_windsurfs_switched_off_server_is_not_started(pasted):
    upstreams = pasted("windsurf/mcp_config.json")
    assert list(upstreams) == ["kubernetes", "tickets"]
    assert upstreams["kubernetes"].tools["kubectl_delete"].hide


def test_codexs_headers(pasted):
    upstreams = pasted("codex/config.toml", "mcp_servers")
    assert upstreams["atlassian"].timeout == 120
    assert upstreams["tickets"].headers == {
        "X-Team": "platform",
        "Authorization": "Bearer tickets_token",
        "X-Tenant": "tickets_tenant",
    }


def test_an_editors_own_variable_is_explained(refusal):
    assert refusal((SAMPLES / "vscode/mcp.json").read_bytes()).startswith("15: only your editor knows")


def test_rules_join_a_pasted_server_of_the_same_name(load):
    config = load('"mcpServers": {"a": {"command": "x", "autoApprove": []}}\nupstreams:\n  a: {only: [t]}\n')
    assert (config.upstreams["a"].command, config.upstreams["a"].only) == ("x", ("t",))


def test_a_block_copied_with_its_comma(load):
    config = load('mode: observe\n"mcpServers": {\n\t"a": {"command": "x"}\n},\n')
    assert config.upstreams["a"].command == "x"


def test_entries_copied_with_their_commas(load):
    config = load('upstreams:\n  "é": {"args": ["},"], "command": "x"},\n  "b": {"command": "y"},\n  c:\n')
    assert [upstream.command for upstream in config.upstreams.values()] == ["x", "y", None]


def test_an_env_file(load, file):
    file.with_name(".env").write_bytes(b'\xef\xbb\xbf# c\r\nexport A="1 2"\r\nB=${x} # c\r\nC=old\r\n')
    config = load("upstreams: {a: {command: x, envFile: .env, env: {C: new}}}")
    assert config.upstreams["a"].env == {"A": "1 2", "B": "${x}", "C": "new"}
