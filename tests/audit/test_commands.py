import csv
import io
import json
import os
import signal
import subprocess
import sys

import pytest

from tests.audit import logs
from tests.audit.logs import AWKWARD, audit, call


@pytest.fixture
def file(state):
    refused = call("b" * 24, "rejected", code="policy_denied", caller="key:ci", tool="delete")
    return logs.write(state, call("a" * 24, arguments={"path": "/x"}), refused, call("c" * 24))


def test_verify_says_whose_key_it_trusted_then_names_the_edited_line(state, file):
    passed = audit("verify")
    assert passed.returncode == 0
    assert "trusted the folder's own key, sha256:" in passed.stdout
    assert passed.stdout.endswith("OK: 6 records verified in 1 file.\n")
    logs.edit(file, 3, b'"deny"', b'"allow"')
    failed = audit("verify", state, "--key", state / "keys/audit.pub")
    assert failed.returncode == 1 and f"{file}:3: FAILED check 6: was edited" in failed.stdout
    assert "own key" not in failed.stdout


def test_verify_names_a_replica_that_has_no_log(state, file, tmp_path):
    (tmp_path / "idle/audit").mkdir(parents=True)
    assert audit("verify", state, tmp_path / "idle").stderr.startswith(f"{tmp_path / 'idle'} has no log yet")


def test_a_checkpoint_outlives_a_prune_which_fails_only_under_strict(file, tmp_path):
    heads = tmp_path / "heads"
    heads.write_text(audit("head").stdout)
    assert audit("prune", "--before", "1d").stdout.startswith("Pruned 0 files")
    assert json.loads(audit("prune", "--before", "0s", "--json").stdout)["files"] == [file.name]
    assert audit("verify", "--head", heads).returncode == 0
    strict = audit("verify", "--strict", "--json")
    report = json.loads(strict.stdout)
    assert (strict.returncode, report["ok"], report["notices"][0]["kind"]) == (1, False, "prune")


def test_query_lists_counts_and_takes_sql(file):
    (row,) = json.loads(audit("query", "--outcome", "rejected", "--since", "1h", "--json").stdout)
    assert (row["caller"], row["code"]) == ("key:ci", "policy_denied")
    assert audit("query", "--count-by", "tool").stdout == "tool    calls\nread    2\ndelete  1\n"
    sql = (
        "SELECT json_extract(arguments, '$.path') AS path, x'ff' AS raw FROM calls ORDER BY timestamp LIMIT 1"
    )
    assert json.loads(audit("query", "--sql", sql, "--json").stdout) == [{"path": "/x", "raw": "ff"}]
    assert json.loads(audit("query", "--until", "1h", "--json").stdout) == []
    assert len(audit("query", "--call-id", "ccc").stdout.splitlines()) == 2


def test_no_text_can_add_a_line_or_reach_the_terminal(state, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    fields = dict.fromkeys(["tool", "caller", "upstream", "method", "error", "code"], AWKWARD)
    request, response = call(AWKWARD, arguments={AWKWARD: AWKWARD}, reasons=[AWKWARD], **fields)
    logs.write(state, [request, response, ("pin_held", {"name": AWKWARD})])
    for command, count in [
        (["tail"], 3),
        (["tail", "--json"], 3),
        (["query"], 2),
        (["query", "--count-by", "tool"], 2),
        (["query", "--sql", "SELECT * FROM calls"], 2),
        (["export", "--format", "csv"], 2),
        (["export"], 1),
    ]:
        printed = audit(*command).stdout
        assert len(printed.splitlines()) == count and printed.replace("\n", "").isprintable(), command
    assert json.loads(printed)["arguments"] == {AWKWARD: AWKWARD}


def test_csv_holds_no_formula(state):
    names = ["=1+1", "+1", "-1", "@a", " =1", "\t=1", "a;=1", "plain"]
    logs.write(state, *(call(str(n), tool=name, arguments={"é": "\n"}) for n, name in enumerate(names)))
    printed = audit("export", "--format", "CSV").stdout
    rows = list(csv.DictReader(io.StringIO(printed)))
    assert [row["tool"] for row in rows] == ["'=1+1", "'+1", "'-1", "'@a", "' =1", "\\t=1", "a;=1", "plain"]
    assert '"a;=1"' in printed and json.loads(rows[0]["arguments"]) == {"é": "\n"}


def test_tail_follows_writers_that_start_later(state, file):
    command = [sys.executable, "-m", "gatepost", "audit", "tail", "-f", "-n", "1", "--tool", "delete"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            first = process.stdout.readline()
            logs.write(state, call("d" * 24), call("e" * 24, tool="delete", arguments={"id": 1}))
            second = process.stdout.readline()
        finally:
            process.send_signal(signal.SIGTERM)
    assert first.endswith(" <- bbbbbbbb key:ci files delete rejected policy_denied 1.5 ms\n")
    assert second.endswith(' -> eeeeeeee local files delete allow {"id": 1}\n')


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("verify /no/such/folder", "has no audit log"),
        ("verify --key /no/such/key", "cannot read the key"),
        (f"verify --key {os.devnull}", "not an Ed25519 public key"),
        ("query --outcome refused", "expected one of ok, rejected"),
        ("query --count-by colour", "expected any of caller"),
        ("query --since 1h --until 2h", "swap them"),
        ("query --sql x --tool y", "--sql takes no filter"),
        ("prune --before 30", "expected an age"),
        ("prune --before 2999-01-01", "in the future"),
    ],
)
def test_wrong_usage_names_the_fix(file, arguments, said):
    result = audit(*arguments.split())
    assert result.returncode == 2 and said in result.stderr and file.exists()


def test_where_there_is_no_log_nothing_passes_and_nothing_is_made(state):
    verified = audit("verify")
    assert verified.returncode == 2 and "there is no audit log" in verified.stderr
    assert audit("query").stderr == "Nothing matches.\n"
    assert not state.exists()
