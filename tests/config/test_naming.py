import shlex

import pytest

from gatepost.config.naming import check_name, derive_name, name_for_url


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("npx -y @modelcontextprotocol/server-filesystem /srv", "server-filesystem"),
        ("npx -y @modelcontextprotocol/server-filesystem@2025.8.21 /other", "server-filesystem"),
        ("npx @playwright/mcp@latest", "playwright-mcp"),
        ("npx -y @upstash/context7-mcp --api-key abc", "upstash-context7-mcp"),
        ("cmd /c npx -y tavily-mcp@1.2", "tavily-mcp"),
        ("uvx --with 'mcp<2' mcp-server-git==0.6.2", "mcp-server-git"),
        ("uvx --from git+https://sam:pw@example.com/o/r tool-mcp", "tool-mcp"),
        ("/usr/bin/python3.12 -m reports_mcp", "reports-mcp"),
        ("node /opt/reports-1.2.0/dist/index.js", "reports"),
        ("docker run -i --rm -e TOKEN=abc ghcr.io/github/github-mcp-server:v1", "github-mcp-server"),
        ("env TOKEN=abc /opt/bin/notes", "notes"),
        ("sh -c 'cd /srv && exec uvx notes-mcp'", "notes-mcp"),
        ("npx mcp-remote https://wiki.example.com/mcp?key=abc", "wiki-example-com"),
    ],
)
def test_a_name_is_blind_to_versions_and_secrets(command, name):
    assert derive_name(shlex.split(command)) == name
    check_name(name)


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://sam:pw@mcp.example.com/v2/s/Zm9vYmFy123/mcp?key=abc", "mcp-example-com-s"),
        ("https://example.com/tickets/sse", "example-com-tickets"),
        ("http://localhost:8080/mcp", "localhost-8080"),
    ],
)
def test_a_urls_name_leaves_out_its_secrets(url, name):
    assert name_for_url(url) == name
