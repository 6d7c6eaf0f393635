"""The official conformance suite, with its reference server behind Gatepost."""

import re
import subprocess
from contextlib import ExitStack

import pytest

from tests.support.harness import LEGACY, MODERN, free_port, listening, serve, upstream, write_config
from tests.support.reference import npm_command, reference_server

SCORED = {LEGACY: 30, MODERN: 37}
# docs/protocol.md says why these fail across a bridge.
ERA_BOUND = {
    LEGACY: "tools-call-sampling tools-call-elicitation elicitation-sep1034-defaults "
    "elicitation-sep1330-enums",
    MODERN: "basic-elicitation basic-sampling basic-list-roots request-state multiple-input-requests "
    "multi-round non-tool-request result-type tampered-state capability-check",
}
RACES_A_START = "server-stateless"

pytestmark = pytest.mark.timeout(600)


def outcomes(folder, settings, revision):
    """Whether each scored scenario passed."""
    with serve(write_config(folder, upstreams={"reference": {**settings, "roots": "pass"}})) as gateway:
        suite = npm_command("conformance", "server", "--url", gateway.url, "--requirements", revision)
        report = subprocess.run(suite, cwd=folder, capture_output=True, text=True).stdout
    summary, _, unscored = report.partition("=== SUMMARY ===")[2].partition("Not scored")
    found = {name: mark == "✓" for mark, name in re.findall(r"([✓✗]) ([\w-]+):", summary)}
    for name in re.findall(r"[✓✗] ([\w-]+) ", unscored):
        del found[name]
    return found


@pytest.mark.parametrize("revision", SCORED)
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_every_scored_scenario_passes(tmp_path, transport, revision):
    with ExitStack() as stack:
        settings = upstream(reference_server())
        if transport == "http":
            port = free_port()
            stack.enter_context(listening(reference_server("--port", port), port))
            settings = {"url": f"http://127.0.0.1:{port}/mcp"}
        found = outcomes(tmp_path, settings, revision)
    assert ([name for name, passed in found.items() if not passed], len(found)) == ([], SCORED[revision])


@pytest.mark.parametrize(("revision", "era"), [(LEGACY, "modern"), (MODERN, "legacy")])
def test_a_bridge_fails_only_the_scenarios_that_the_docs_name(tmp_path, revision, era):
    found = outcomes(tmp_path, upstream(reference_server(era=era)), revision)
    assert len(found) == SCORED[revision]
    failed = {name.removeprefix("input-required-result-") for name, passed in found.items() if not passed}
    assert failed - {RACES_A_START} == set(ERA_BOUND[revision].split())
