"""Each mistake gets its file, line and fix, and none turns a guard off in silence."""

import random

import pytest

from gatepost.errors import UsageError

SERVER = "upstreams:\n  a:\n    command: x\n"
TOOL = f"{SERVER}    tools:\n      t:\n"


@pytest.mark.parametrize(
    ("text", "line", "fix"),
    [
        ("mode: enforce\nlimits: []\nmode: observe\n", 3, "already set on line 1"),
        ('{"mode": "enforce",\n "mode": "observe"}', 2, "already set on line 1"),
        (f"{SERVER}mcpServers:\n  a: {{command: y}}\n", 5, "already set on line 3"),
        ("\nlimts: []\n", 2, "Did you mean 'limits'?"),
        (f"{TOOL}        hdie: true\n", 6, "Did you mean 'hide'?"),
        (f"{TOOL}        arguments: {{p: {{path: {{inside: []}}}}}}\n", 6, "would allow all"),
        (f"{TOOL}        arguments: {{u: {{url: {{hosts: []}}}}}}\n", 6, "would allow all"),
        (f"{SERVER}    hide: true\n", 4, "Indent it under 'tools'"),
        (f"{SERVER}    limits: []\n", 4, "top level"),
        (f"{SERVER}  tools:\n    t: {{hide: true}}\n", 4, "Indent it under a server"),
        ("upstreams:\n  a:\n  command: x\n", 3, "Indent it under a server"),
        ('mcpServers: {\n  // mine\n  "a": {}\n}\n', 1, "starts with #"),
        ("```yaml\nmode: enforce\n```\n", 1, "Remove the ```"),
        ("mode:\xa0enforce\nlimits: []\n", 2, "no-break space"),
        ('{\n"state_dir": "C:\\Users"}', 2, "each backslash twice"),
        ("bounds: {drain: always}", 1, "expected a duration"),
        ("allowed_hosts:\n  - a.example.com\n  - https://b.example.com\n", 3, "no scheme or path"),
        ("allowed_origins: [app.example.com]\n", 1, "give a scheme and a host"),
        ("allowed_origins: ['https://app.example.com/chat']\n", 1, "with no path"),
        ("mode: enforcing\n", 1, "Did you mean 'enforce'?"),
        ("upstreams:\n\ta: {}\n", 2, "Indent with spaces"),
        ("upstreams:\n  a:\n\t  command: x\n", 3, "Indent with spaces"),
        ("upstreams:\n\xa0\xa0a: {}\n", 2, "no-break space"),
        (f"{SERVER}    args: [\u201c-y\u201d]\n", 4, "curly"),
        (f"{SERVER}    args: [-y, @scope/server]\n", 4, "in quotes"),
        (f"{SERVER}    args: -y server\n", 4, "in brackets"),
        (f'{SERVER}    cwd: "C:\\Users\\sam"\n', 4, "single quotes"),
        (f"{SERVER}    tools:\n      *: {{hide: true}}\n", 5, "in quotes"),
        (f"{SERVER}    env:\n      T: ${{GATEPOST_TEST_UNSET}}\n", 5, "GATEPOST_TEST_UNSET is not set"),
        ("admin:\n  token: {path: gone.txt}\n", 2, "gone.txt"),
        ("policy:\n  paths:\n    - gone\n", 3, "does not exist. Create it"),
        (f"{SERVER}    profile: filesytem\n", 4, "Did you mean 'filesystem'?"),
        (f"{SERVER}    profile: filesystem\n", 4, "with: {folders:"),
        (f"{SERVER}    url: https://example.com\n", 4, "not both"),
        ("upstreams:\n  a:\n    url: http://example.com/mcp\n", 3, "insecure: true"),
        ("upstreams:\n  a:\n    url: example.com/mcp\n", 3, "expected a URL"),
        ("upstreams:\n  a/b: {}\n", 2, "Try 'a-b'"),
        ("limits:\n  - rate: 10\n", 2, "10/minute"),
        ("limits:\n  - rate: 0/minute\n", 2, "1 or more"),
        ("limits:\n  - rate: 10/month\n", 2, "5 per day"),
        ("labels:\n  expires: 1,5h\n", 2, "expected a duration"),
        ("redact:\n  patterns:\n    t: '(?<=a)b'\n", 3, "no lookaround"),
        ("version: 2\nnew_key: 1\n", 1, "Upgrade Gatepost"),
        ("mode: enforce\n---\nmode: observe\n", 3, "second document"),
        ('{"mode": "enforce"\n "limits": []}', 1, "not valid JSON"),
        ("mode: enforce\n".encode("utf-16"), 1, "Save the file as UTF-8"),
        ("mode: enforce\n# caf\xe9\n".encode("latin-1"), 2, "Save the file as UTF-8"),
        # Each of these would leave a guard off.
        ("auth:\n", 1, "is empty"),
        ("tls:\n", 1, "is empty"),
        ("policy:\n  paths:\n", 2, "is empty"),
        ("policy:\n  default:\n", 2, "has no value"),
        ("pins:\n  lock:\n", 2, "has no value"),
        (TOOL, 5, "is empty"),
        (f"{TOOL}        hide:\n", 6, "has no value"),
        (f"{TOOL}        hide: ture\n", 6, "true or false"),
        (f"{TOOL}        roles:\n", 6, "is empty"),
        (f"{TOOL}        deny_after: a, b\n", 6, "in brackets"),
        (f"{TOOL}        arguments:\n          q:\n            sql:\n", 8, "is empty"),
        (f"{SERVER}    only:\n", 4, "is empty"),
        (f"{SERVER}limits:\n  - {{rate: 1/s, upstreams: [b]}}\n", 5, "no upstream is named 'b'"),
        ("limits:\n  - {rate: 1/s, tools: []}\n", 2, "limits nothing"),
        ('redact:\n  patterns:\n    t: "\\bSEC"\n', 3, "single quotes"),
        ("policy:\n  data: {strict: no}\n", 2, "true or false"),
    ],
)
def test_it_names_the_line_and_the_fix(refusal, text, line, fix):
    message = refusal(text)
    assert message.startswith(f"{line}: ")
    assert fix in message


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (f"{SERVER}    tools:\n      a__t: {{hide: true}}\n", "Did you mean 't'?"),
        (f"{TOOL}        labels: [untrusted]\n        deny_after: [untrused]\n", "Did you mean 'untrusted'?"),
        (f"{SERVER}    tools:\n      delete_.*: {{hide: true}}\n", "one name or glob"),
        (f"{SERVER}    tools:\n      write, move: {{hide: true}}\n", "one name or glob"),
        ("auth: {keys: []}\n", "no way to sign in"),
        ("limits: [{rate: 1/day, tools: ['a|b']}]", "one name or glob"),
        (f"{SERVER}    env:\n      profile: git\n", "indent it less"),
        *(
            (f"{TOOL}        drop: ['{path}']\n", "items.card")
            for path in ("$.a", ".a", "/a", "a[0].b", "a.*")
        ),
        ("redact: {patterns: {t: /SEC-1/i}}", "1: redact.patterns.t: the slashes"),
        (
            f"{SERVER}    redact: {{patterns: {{t: /SEC-1/}}}}",
            "4: upstreams.a.redact.patterns.t: the slashes",
        ),
    ],
)
def test_what_is_probably_a_mistake_gets_a_warning(load, caplog, text, warning):
    load(text)
    assert warning in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        'admin:\n  token: "hunter2-secret\n',
        "admin:\n  token: {env: hunter2-secret}\n",
        "admin:\n  token=hunter2-secret: 1\n",
        f"{SERVER}    env: {{TOKEN=hunter2-secret}}\n",
        "upstreams:\n  a:\n    url: http://sam:hunter2-secret@example.com\n",
        "store: postgres://sam:hunter2-secret@example.com\n",
    ],
)
def test_no_message_quotes_a_secret(refusal, text):
    assert "hunter2" not in refusal(text)


def test_aliases_and_nesting_are_bounded(refusal):
    levels = "".join(f"x-{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(12))
    assert "at most" in refusal(f"x-0: &a0 [1]\n{levels}")
    assert "nested 100 deep" in refusal("x-a: " + "[" * 5000 + "]" * 5000)
    assert "100 deep" in refusal('{"x-a": ' + "[" * 5000 + "]" * 5000 + "}")


def test_a_damaged_file_never_ends_in_a_traceback(load, file):
    whole = (
        "auth: {keys: [{id: a, sha256: ab, roles: [r]}]}\n"
        "listen: 127.0.0.1:80\n"
        "mcpServers:\n"
        "  a:\n"
        "    command: x y\n"
        "    env: {A: '${B:-c}', D: {env: PATH}}\n"
        "    profile: git\n"
        "    with: {repositories: [.]}\n"
        "    disabledTools: [u]\n"
        "    tools: {t: {arguments: {p: {path: {inside: [.], base: .}, max: 3, one_of: [1]}}}}\n"
        "  b: {url: 'https://h/', env_http_headers: {H: PATH}, auth: {CLIENT_ID: i}}\n"
        "limits: [{rate: 1/s}]\n"
    )
    pieces = [*"[]{}:,-'\"~*&#\n ", "\\0", "null", "${", "[]", "{}", "²", "٣", "\\ud800", "<<: ", "9" * 400]
    chance, refused = random.Random(1), 0
    load(whole)
    for _ in range(600):
        at = chance.randrange(len(whole))
        try:
            load(whole[:at] + chance.choice(pieces) + whole[at + chance.choice([0, 1, 3, 8]) :])
        except UsageError as error:
            assert str(error).startswith(f"{file}:")
            refused += 1
    assert 300 < refused < 600
