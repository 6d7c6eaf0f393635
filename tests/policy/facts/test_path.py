import os
import random
from contextlib import suppress

import pytest

from gatepost.config.model import PathRule
from gatepost.policy.facts.path import Paths
from gatepost.policy.facts.unreadable import Unreadable
from tests.support.needs import posix

REMOTE = Paths(PathRule(inside=("/srv/docs",), base="/srv/docs", resolve=False))
WINDOWS = Paths(PathRule(inside=("C:\\Docs",), base="C:\\Docs", resolve=False))


@pytest.fixture
def root(tmp_path):
    (tmp_path / "docs/a/b").mkdir(parents=True)
    (tmp_path / "private").mkdir()
    (tmp_path / "docs/out").symlink_to(tmp_path / "private")
    (tmp_path / "docs/deep").symlink_to("a/b")
    (tmp_path / "docs/dangling").symlink_to(tmp_path / "private/new")
    return tmp_path.resolve()


def local(root, **rule):
    return Paths(PathRule(inside=(f"{root}/docs",), **rule), home=str(root))


@pytest.mark.parametrize(
    ("text", "readings"),
    [
        ("{}/docs//a/./new file é.txt", ["docs/a/new file é.txt"]),
        ("{}/docs/../private", ["private"]),
        ("{}/docs/out/x", ["private/x"]),
        ("{}/docs/dangling", ["private/new"]),
        ("{}/docs/out/../x", ["x", "docs/x"]),
        ("{}/docs/deep/../../x", ["docs/x", "x"]),
        ("~/private", ["private"]),
        ("file://{}/docs/a%20b", ["docs/a b"]),
        ("FILE://localhost{}/docs/out", ["private"]),
    ],
)
@posix
def test_every_place_that_a_path_may_lead_to_is_a_reading(root, text, readings):
    assert local(root).facts(text.format(root))["readings"] == [f"{root}/{each}" for each in readings]


@posix
def test_a_relative_path_needs_a_base(root):
    assert local(root, base=f"{root}/docs").facts("out/x")["path"] == f"{root}/private/x"
    with pytest.raises(Unreadable, match="absolute"):
        local(root).facts("a")


@posix
def test_a_folder_is_resolved_like_the_paths_in_it(root):
    assert local(root).folder(f"{root}/docs/out/") == f"{root}/private/"
    assert local(root).folder("/") == "/"


@posix
def test_without_resolving_symlinks_are_not_followed(root):
    assert local(root, resolve=False).facts(f"{root}/docs/out")["readings"] == [f"{root}/docs/out"]


@pytest.mark.parametrize(
    "text",
    [
        *[
            "a\0b",
            "a\nb",
            " /srv",
            '"/srv"',
            "..\\x",
            "C:/x",
            "~",
            "~root/x",
            "$HOME/x",
            "%2e%2e/x",
            "%252e%252e/x",
        ],
        *[
            "\uff0e\uff0e/x",
            "https://example.com/x",
            "file://host/x",
            "file:///srv/docs/../x",
            "/proc/self/cwd",
        ],
        "a" * 5000,
    ],
    ids=lambda text: ascii(text)[:30],
)
def test_what_servers_read_differently_is_refused(text):
    with pytest.raises(Unreadable):
        REMOTE.facts(text)


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("c:/DOCS\\a.txt", "c:/docs/a.txt"),
        ("a\\..\\..\\x", "c:/x"),
        ("file:///C:/Docs/a", "c:/docs/a"),
        ("\\\\host\\share\\a", "//host/share/a"),
    ],
)
def test_windows_paths_have_one_spelling(text, path):
    assert WINDOWS.facts(text)["readings"] == [path]


@pytest.mark.parametrize("text", ["D:x", "\\x", "\\\\?\\C:\\x", "a.txt:stream", "NUL.txt", ".. \\x", "a.\\b"])
def test_windows_aliases_are_refused(text):
    with pytest.raises(Unreadable):
        WINDOWS.facts(text)


@posix
def test_the_file_that_the_system_finds_is_among_the_readings(root):
    rng = random.Random(4)
    paths = local(root, base=f"{root}/docs")
    found = 0
    for _ in range(2000):
        text = "/".join(rng.choices(["a", "b", "..", ".", "out", "deep", "docs"], k=rng.randint(1, 5)))
        readings = [each for each in paths.facts(text)["readings"] if os.path.exists(each)]
        with suppress(FileNotFoundError):
            target = os.stat(f"{root}/docs/{text}")
            assert any(os.path.samestat(target, os.stat(each)) for each in readings), text
            found += 1
    assert found > 200


@pytest.mark.parametrize(
    ("on_disk", "asked"), [("caf\u00e9", "cafe\u0301"), ("cafe\u0301", "caf\u00e9"), ("\u212aeys", "Keys")]
)
def test_an_equivalent_spelling_of_a_symlink_leads_where_it_does(root, on_disk, asked):
    (root / "docs" / on_disk).symlink_to(root / "private")
    assert f"{root}/private/x" in local(root).facts(f"{root}/docs/{asked}/x")["readings"]


def test_links_that_resolve_past_the_longest_path_are_refused(root, monkeypatch):
    monkeypatch.chdir(root / "docs")
    for _ in range(20):
        os.mkdir("d" * 250)
        os.symlink("d" * 250, "s")
        os.chdir("s")
    os.symlink(root / "private", "out")
    (root / "docs/loop").symlink_to("loop")
    path = f"{root}/docs/{'s/' * 20}out"
    assert os.path.samefile(path, root / "private")
    for text in (path, f"{root}/docs/loop/x"):
        with pytest.raises(Unreadable, match="overlong name or loop"):
            local(root).facts(text)
