import random
import shlex
import subprocess
from contextlib import suppress

import pytest

from gatepost.policy.facts.shell import shell_facts
from gatepost.policy.facts.unreadable import Unreadable
from tests.support import needs
from tests.support.needs import posix


@pytest.mark.parametrize(
    ("line", "argv"),
    [
        ("python train.py --lr=0.1", ["python", "train.py", "--lr=0.1"]),
        ("  ls   -la\t*.py\n", ["ls", "-la", "*.py"]),
        ("echo 'a; b | $(c)' \"d && e\" f\\;g", ["echo", "a; b | $(c)", "d && e", "f;g"]),
        ('grep "^a$" issue#1 ""', ["grep", "^a$", "issue#1", ""]),
        ('grep -E "a$|(b$)" s/c$/d/', ["grep", "-E", "a$|(b$)", "s/c$/d/"]),
        ("make \\\n  CC=gcc", ["make", "CC=gcc"]),
        ("git commit -m 'one\ntwo'", ["git", "commit", "-m", "one\ntwo"]),
    ],
)
def test_a_simple_command_has_no_features(line, argv):
    assert shell_facts(line) == {"commands": [argv], "features": []}


@pytest.mark.parametrize(
    ("line", "feature", "commands"),
    [
        *[(f"a {sign} b", "operator", [["a"], ["b"]]) for sign in (";", "&&", "||", "|", "&", "|&")],
        ("(a)", "operator", [["a"]]),
        ("a\nb", "newline", [["a"], ["b"]]),
        ("a $(b c)", "substitution", [["b", "c"], ["a", "$(b c)"]]),
        ('a "`b`"', "substitution", [["b"], ["a", "`b`"]]),
        ("a <(b)", "substitution", [["b"], ["a"]]),
        *[(f"a {sign}f", "redirection", [["a"]]) for sign in (">", ">>", "<", "2>", "&>", "<<<", ">|")],
        ("PATH=x a", "assignment", [["a"]]),
        ('a "$HOME"', "variable", [["a", "$HOME"]]),
        ("a ${X}", "variable", [["a", "${X}"]]),
    ],
)
def test_each_feature_is_named_and_each_command_found(line, feature, commands):
    assert shell_facts(line) == {"commands": commands, "features": [feature]}


@pytest.mark.parametrize(
    "line",
    [
        *["a 'b", 'a "b', "a \\", "a $(b", "a )", "a\rb", "a\0", "a # '\nb #'", "a <<E\nb\nE", "a $'\\x3b'"],
        *[
            "a $((1))",
            "a ${X:-$(b)}",
            "$X a",
            "/bin/r? a",
            "{a,b}",
            "if a; then b; fi",
            "f() { a; }",
            "a *(e:b:)",
        ],
        "a " + "$(" * 1000,
    ],
    ids=lambda line: ascii(line)[:30],
)
def test_what_cannot_be_followed_is_refused(line):
    with pytest.raises(Unreadable):
        shell_facts(line)


def test_quoted_words_come_back_whole():
    rng = random.Random(1)
    for _ in range(500):
        argv = [
            "run",
            *("".join(rng.choices("a '\"\\$`;|&<>()#\n*{é", k=rng.randint(0, 6))) for _ in range(3)),
        ]
        assert shell_facts(shlex.join(argv)) == {"commands": [argv], "features": []}


@posix
def test_bash_splits_a_simple_command_as_the_facts_do(tmp_path):
    rng = random.Random(2)
    expected = {}
    while len(expected) < 1000:
        line = "show " + "".join(rng.choices("aa  ''\"\"\\\\$`;|&()#=\n", k=rng.randint(1, 8)))
        with suppress(Unreadable):
            facts = shell_facts(line)
            if not facts["features"]:
                expected[line] = "".join(f"<{word}>" for word in facts["commands"][0][1:])
    script = 'show() { for w; do printf "<%s>" "$w"; done; }\n'
    script += "".join(f"eval {shlex.quote(line)}; printf '\\0'\n" for line in expected)
    bash = [needs.program("bash"), "--norc", "--restricted"]
    shown = subprocess.run(
        bash, input=script, text=True, capture_output=True, cwd=tmp_path, env={"PATH": "."}
    )
    assert shown.stderr == ""
    assert dict(zip(expected, shown.stdout.split("\0"), strict=False)) == expected
