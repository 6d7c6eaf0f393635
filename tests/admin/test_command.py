"""`gatepost console`, beside servers that are wrapped with `gatepost run`."""

import re
import socket
import subprocess
from contextlib import contextmanager

import pytest

from tests.admin.scene import SECRET, Tools, admin_client, code_of, total
from tests.support.harness import GATEPOST, Process, eventually, gatepost, run
from tests.support.needs import posix


@contextmanager
def console(*arguments):
    process = Process([*GATEPOST, "console", "--listen", "0", *arguments], stdout=subprocess.PIPE, text=True)
    try:
        link = re.fullmatch(
            r"Console: (http://127.0.0.1:\d+)/#token=(\S+)\n", process.popen.stdout.readline()
        )
        assert link, process.stderr
        with admin_client(link[1], link[2]) as admin:
            yield admin
    finally:
        code = process.stop()
    assert (code, process.stderr) == (0, "")


@posix
def test_it_counts_and_steers_every_wrapped_server(tmp_path):
    tools = Tools(tmp_path)
    with run("--name", "ended", "--", *tools.command) as ended:
        ended.call("echo", text=SECRET)
        ended.call("invented")
    with console() as admin, run("--name", "running", "--", *tools.command) as running:
        running.call("echo")
        eventually(lambda: total(admin.get("/metrics").text, "calls_total") == 3)
        running.call("fail")
        tools.describe("weather", "Does something else.")
        running.tools()
        assert code_of(running.call("weather")) == "pin_changed"

        eventually(lambda: total(admin.get("/metrics").text, "calls_total") == 5)
        text = admin.get("/metrics").text
        assert [total(text, "calls_total", upstream=name, tool="echo") for name in ("ended", "running")] == [
            1,
            1,
        ]
        assert total(text, "calls_total", tool="fail", outcome="error") == 1
        assert total(text, "refusals_total", upstream="ended", code="unknown_tool") == 1
        assert total(text, "redactions_total") == total(text, "pins_held", upstream="running") == 1
        assert (total(text, "upstream_up"), total(text, "overhead_seconds_count")) == (2, 5)
        assert "invented" not in text

        [pin] = admin.get("/api/pins").json()["pins"]
        admin.post(
            "/api/pins/approve", json={"upstream": "running", "digest": pin["digest"]}
        ).raise_for_status()
        assert code_of(running.call("weather")) is None
    assert gatepost("audit", "verify", "--strict").returncode == 0


def test_it_reads_several_replicas_and_outlives_damaged_records(tmp_path):
    tools, folders = Tools(tmp_path), [tmp_path / "one", tmp_path / "two"]
    for folder in folders:
        with run(
            "--name", folder.name, "--", *tools.command, env={"GATEPOST_STATE_DIR": str(folder)}
        ) as agent:
            agent.call("echo")
    with next(folders[0].glob("audit/*.jsonl")).open("a") as file:
        file.write('not JSON\n{"timestamp": "x", "event": "response", "upstream": []}\n')
    with console(*folders) as admin:
        assert [call["upstream"] for call in admin.get("/api/calls").json()["calls"]] == ["two", "one"]
        assert total(admin.get("/metrics").text, "calls_total") == 2
        report = admin.get("/api/audit").json()
        assert (report["ok"], len(report["roots"])) == (False, 2)


def test_it_works_before_any_call():
    with console() as admin:
        for path in ("status", "overview", "calls", "pins", "approvals", "upstreams", "events", "audit"):
            assert admin.get(f"/api/{path}").status_code == 200
        assert total(admin.get("/metrics").text, "audit_up") == 1


@pytest.mark.parametrize(
    ("arguments", "message"), [(["--listen", "http://x"], "expected HOST:PORT"), (["absent"], "no audit log")]
)
def test_wrong_usage_is_explained(arguments, message):
    done = gatepost("console", *arguments)
    assert done.returncode == 2 and message in done.stderr


def test_a_port_in_use_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = gatepost("console", "--listen", taken.getsockname()[1])
    assert done.returncode == 1 and "Choose another with --listen" in done.stderr
