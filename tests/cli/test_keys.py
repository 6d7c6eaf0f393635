import hashlib
import json
import os
import stat
import subprocess
import sys

import pytest

from gatepost.config.apikeys import KeyFile
from gatepost.config.load import default_config_file, load_config
from gatepost.config.model import ApiKey
from gatepost.errors import UsageError
from tests.support.needs import posix

OLD = "a" * 64
NEW = ApiKey(id="007", sha256="1" * 64, roles=("no", "R&D: Zürich"))
COMMAND = [sys.executable, "-m", "gatepost", "keys", "add"]
OIDC = "{issuer: 'https://id.example.com', audience: gateway}"
SHAPES = [
    "",
    "# nothing yet",
    "mode: observe  # for now\n# the end\n",
    "---\n  mode: observe\n...\n",
    "auth:\nmode: observe\n",
    "auth: ~  # later\n",
    "auth: {}\n",
    "auth:\n  keys:  # later\nmode: observe",
    "auth:\n    keys: []\n",
    f"auth:\n  oidc: {OIDC}  # staff\n\n# limits\nlimits: []\n",
    "auth:\n  oidc:\n    issuer: https://id.example.com\n    audience: >-\n      gateway\nmode: observe\n",
    f"auth: {{oidc: {OIDC}}}\n",
    f"auth:\n  keys: [{{id: old, sha256: {OLD}}},]  # ours\n",
    f"auth:\n  keys:\n  - id: old\n    sha256: {OLD}\n    roles:\n    - reader\n  oidc: {OIDC}\n",
    f"# 🔑\nauth:\n  keys: &keys\n    # Ana's\n    - {{id: old, sha256: {OLD}}}  # laptop\nmode: observe\n",
    "{mode: observe}",
    "{}",
    '{\n\t// ours\n\t"mode": "observe",\n}',
    f'{{"auth": {{"keys": [{{"id": "old", "sha256": "{OLD}"}}]}}}}',
]


def keys_add(*arguments):
    return subprocess.run([*COMMAND, *arguments], capture_output=True, text=True)


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "gatepost.yaml"
    path.write_text("mode: observe\n")
    return path


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("text", SHAPES)
def test_an_entry_is_added_to_any_shape_and_nothing_is_lost(file, text, newline):
    file.write_text(text, "utf-8", newline=newline)
    KeyFile(file).add(NEW)
    config = load_config(file)
    assert config.auth.keys[-1] == NEW
    assert (len(config.auth.keys), bool(config.auth.oidc)) == (1 + (OLD in text), "oidc" in text)
    written = iter(file.read_bytes().decode())
    assert all(character in written for character in text.replace("~", "").replace("\n", newline))


def test_a_file_that_cannot_be_edited_safely_is_left_alone(file):
    text = f"auth:\n  <<: {{keys: [{{id: old, sha256: {OLD}}}]}}\n"
    file.write_text(text)
    with pytest.raises(UsageError, match=r"gatepost.yaml:2: .*--no-write"):
        KeyFile(file).add(NEW)
    assert file.read_text() == text


def test_only_the_key_is_printed_and_only_its_hash_is_kept():
    done = keys_add("ci", "--role", "reader", "--role", "Site admins")
    key, config = done.stdout.strip(), default_config_file()
    digest = hashlib.sha256(key.encode()).hexdigest()
    assert load_config(None).auth.keys == (ApiKey(id="ci", sha256=digest, roles=("reader", "Site admins")),)
    assert key not in config.read_text() + done.stderr
    assert "every HTTP caller must sign in" in done.stderr
    assert os.listdir(config.parent) == ["gatepost.yaml"]


@posix
def test_the_files_link_and_mode_stay_and_its_secrets_are_not_needed(file, tmp_path):
    file.write_text("admin: {token: {env: NOT_SET_HERE}}\n")
    file.chmod(0o640)
    link = tmp_path / "link.yaml"
    link.symlink_to(file)
    report = json.loads(keys_add("ci", "-c", link, "--json").stdout)
    assert report["sha256"] in file.read_text()
    assert stat.S_IMODE(file.stat().st_mode) == 0o640


def test_a_second_key_for_an_id_needs_rotate_and_keeps_its_roles(file):
    keys_add("ci", "--role", "reader", "-c", file)
    again = keys_add("ci", "-c", file)
    assert (again.returncode, again.stdout) == (2, "")
    assert "gatepost.yaml:5" in again.stderr
    assert "line 5" in keys_add("ci", "--rotate", "-c", file).stderr
    assert [(key.id, key.roles) for key in load_config(file).auth.keys] == [("ci", ("reader",))] * 2


def test_keys_made_at_once_are_all_kept(file):
    processes = [subprocess.Popen([*COMMAND, name, "-c", file], stdout=subprocess.DEVNULL) for name in "abcd"]
    assert [process.wait() for process in processes] == [0] * 4
    assert sorted(key.id for key in load_config(file).auth.keys) == list("abcd")


def test_no_write_prints_an_entry_to_paste(file):
    done = keys_add("ci", "--no-write")
    assert not default_config_file().exists()
    file.write_text(f"auth:\n  keys:\n{done.stderr.splitlines()[1]}\n")
    assert load_config(file).auth.keys[0].sha256 == hashlib.sha256(done.stdout.strip().encode()).hexdigest()


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["two words"], "letters"),
        (["ci", "--role", "reader,admin"], "its own --role"),
        (["ci", "--rotate"], "no key for ci"),
        (["ci", "-c", "absent.yaml"], "does not exist"),
    ],
)
def test_wrong_usage_makes_no_key(arguments, advice):
    done = keys_add(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert advice in done.stderr
