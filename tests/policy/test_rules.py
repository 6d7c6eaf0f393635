"""The config's `tools:` rules, from the file to the decision."""

import pytest

from gatepost.errors import UsageError
from gatepost.pipeline.call import Caller
from gatepost.policy.inputs import public
from tests.support.judging import judging

pytestmark = pytest.mark.anyio


def with_tools(tools, **upstream):
    return {"upstreams": {"u": {"command": "server", "tools": tools, **upstream}}}


def with_rules(**arguments):
    return with_tools({"t": {"arguments": arguments}})


async def test_a_dotted_path_reaches_into_objects_and_lists(tmp_path):
    async with judging(tmp_path, with_rules(**{"rows.n": {"max": 5}})) as decide:
        for arguments in [{}, {"rows": {"n": 5}}, {"rows": [{"n": [1, 2]}, {}]}, {"n": 9}]:
            assert (await decide("t", arguments)).allowed, arguments
        for arguments in [{"rows": [{"n": 1}, {"n": [[6]]}]}, {"rows.n": 6}, {"rows": {"n": 10**30}}]:
            assert (await decide("t", arguments)).denials == ["`rows.n` must be a number of at most 5"]
        assert (await decide("t", {"rows": '{"n": 6}'})).denials == ["`rows.n` needs `rows` to be an object"]


@pytest.mark.parametrize(
    "arguments", [{"Size": 9}, {"size": 1, "SIZE": 9}, {"\u017fize": 9}, {"s\u0131ze": 9}]
)
async def test_a_key_that_differs_only_in_case_is_refused(tmp_path, arguments):
    async with judging(tmp_path, with_rules(size={"max": 5})) as decide:
        assert (await decide("t", arguments)).denials == [
            "`size` must be spelled `size`, in that case and once"
        ]


async def test_an_absent_argument_is_judged_as_its_default(tmp_path):
    params = {"properties": {"limit": {"default": 50}, "mode": {"default": None}}}
    definition = {"inputSchema": {"properties": {"p": {"$ref": "#/$defs/P"}}, "$defs": {"P": params}}}
    rules = with_rules(**{"p.limit": {"max": 10}, "p.mode": {"one_of": ["a"]}})
    async with judging(tmp_path, rules) as decide:
        verdict = await decide("t", {"p": {}}, definition=definition)
        assert verdict.denials == ["`p.limit` must be a number of at most 10"]
        assert (await decide("t", {"p": {"limit": 5, "mode": None}}, definition=definition)).allowed
        assert not (await decide("t", {"p": {"limit": None}}, definition=definition)).allowed


async def test_required_and_forbidden_mind_empty_values(tmp_path):
    async with judging(tmp_path, with_rules(a={"required": True}, b={"forbid": True})) as decide:
        assert (await decide("t", {"a": False})).allowed
        assert (await decide("t", {"a": []})).denials == ["`a` is required"]
        for value in [False, 0, "", [], {}]:
            assert (await decide("t", {"a": 1, "b": value})).denials == ["`b` is not allowed; leave it out"]


async def test_facts_are_published_by_argument(tmp_path):
    rules = with_rules(q={"sql": {}}, c={"shell": {}}, p={"path": {"base": "work"}}, links={"url": {}})
    async with judging(tmp_path, rules) as decide:
        verdict = await decide(
            "t", {"q": "DROP TABLE t", "c": "a | b", "p": "x", "links": ["https://example.com"]}
        )
    facts = public(verdict.input)["facts"]
    assert verdict.allowed
    assert (facts["q"]["statements"], facts["q"]["tables"]) == (["drop"], ["t"])
    assert facts["c"]["commands"] == [["a"], ["b"]]
    assert facts["p"]["path"] == str(tmp_path.resolve() / "work/x")
    assert [link["host"] for link in facts["links"]] == ["example.com"]


@pytest.mark.parametrize("kind", ["sql", "shell", "path", "url"])
async def test_a_parsed_argument_must_be_text_of_a_bounded_size(tmp_path, kind):
    async with judging(tmp_path, with_rules(x={kind: {}})) as decide:
        for value in [1, None, {"a": "b"}, [True]]:
            assert (await decide("t", {"x": value})).denials == ["`x` must be text"]
        assert "at most 65536 characters" in (await decide("t", {"x": "a" * 70_000})).denials[0]
        assert (await decide("t", {"x": ["a"] * 1001})).failure.code == "too_large"
        assert (await decide("t", {"x": "\ud800"})).failure.code == "invalid_arguments"


async def test_a_list_of_queries_is_bounded_as_a_whole(tmp_path):
    async with judging(tmp_path, with_rules(x={"sql": {}})) as decide:
        assert (await decide("t", {"x": ["SELECT 1"] * 10})).allowed
        assert "at most 8192" in (await decide("t", {"x": ["SELECT 1, 2"] * 1000})).denials[0]


@pytest.mark.parametrize("folder", ["./sandbox", "."])
async def test_a_remote_servers_relative_folder_holds_no_absolute_path(tmp_path, folder):
    rule = {"path": {"inside": [folder], "base": folder, "resolve": False}}
    async with judging(tmp_path, with_rules(x=rule)) as decide:
        paths = [".", "a/b", "/sandbox/a", "/a", "../a", "../../sandbox/a"]
        assert [path for path in paths if (await decide("t", {"x": path})).allowed] == [".", "a/b"]


async def test_every_matching_entry_applies(tmp_path):
    tools = {"get_*": {"labels": ["read"]}, "*_key": {"roles": ["admin"], "ask": True}}
    async with judging(tmp_path, with_tools(tools)) as decide:
        verdict = await decide("get_key", {}, caller=Caller("key:a", ("admin",)))
        assert (verdict.allowed, verdict.labels, len(verdict.asks)) == (True, ["read"], 1)
        assert (await decide("get_key", {})).role_hidden
        assert (await decide("get_key", {}, method="prompts/get")).allowed


async def test_only_hides_every_other_tool(tmp_path):
    async with judging(tmp_path, with_tools({}, only=["read_*"])) as decide:
        assert (await decide("read_note", {})).allowed
        assert (await decide("delete_note", {})).hides


@pytest.mark.parametrize(
    ("declared", "reads", "destroys"),
    [
        (None, False, True),
        ({"readOnlyHint": True, "destructiveHint": True}, True, False),
        ({"readOnlyHint": "yes"}, False, True),
    ],
)
async def test_annotations_get_the_protocols_defaults(tmp_path, declared, reads, destroys):
    async with judging(tmp_path, with_tools({})) as decide:
        hints = (await decide("t", {}, definition={"annotations": declared})).input["tool"]["annotations"]
    assert (hints["readOnlyHint"], hints["destructiveHint"]) == (reads, destroys)


@pytest.mark.parametrize(
    ("rule", "fix"),
    [
        ({"sql": {"dialect": "pg"}}, "choose from postgres"),
        ({"path": {"inside": ["../a"], "resolve": False}}, "give its absolute path"),
        ({"shell": {"allow": ["make && ls"]}}, "one simple command"),
        ({"url": {"hosts": ["docs.*.com"]}}, r"write example.com, \*.example.com"),
    ],
)
async def test_a_rule_that_makes_no_sense_names_its_place(tmp_path, rule, fix):
    with pytest.raises(UsageError, match=rf"gatepost.yaml:\d+.*upstreams.u.tools.t.arguments.x: .*{fix}"):
        async with judging(tmp_path, with_rules(x=rule)):
            pass
