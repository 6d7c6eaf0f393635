import json
import random

import pytest

from gatepost.config import jsonc


def value(chance, depth=0):
    text = "".join(chance.choices(["a", "//", "/*", "*/", '"', "\\", ",]", "é", "\n", "\ud800"], k=3))
    members = range(chance.randrange(4)) if depth < 4 else ()
    makers = [
        lambda: text,
        lambda: chance.choice([1, -2.5, True, None]),
        lambda: [value(chance, depth + 1) for _ in members],
        lambda: {f"{text}{n}": value(chance, depth + 1) for n in members},
    ]
    return chance.choice(makers)()


def read_back(span, text):
    if span.opener == "{":
        return {child.key.text: read_back(child, text) for child in span.children}
    if span.opener == "[":
        return [read_back(child, text) for child in span.children]
    return json.loads(text[span.start : span.end])


def test_every_value_is_found_where_it_stands_between_comments():
    chance = random.Random(1)
    for _ in range(300):
        wanted = value(chance)
        gap = chance.choice(["\n", ' // "x", ]\r\n', " /* } */"])
        text = json.dumps(wanted, indent="\t").replace("\n", gap)
        assert read_back(jsonc.parse(text), text) == wanted


@pytest.mark.parametrize(("comment", "opened"), [("", 0), ("/* c */", 2)])
def test_what_is_not_needed_is_skipped_unless_it_has_comments(comment, opened):
    text = f'{{"history": [1, {comment} {{"a": "]"}}], "kept": [[3]]}}'
    root = jsonc.parse(text, lambda keys: keys[:1] != ("history",))
    assert (len(root.get("history").children), read_back(root.get("kept"), text)) == (opened, [[3]])
    with pytest.raises(json.JSONDecodeError):
        jsonc.parse(text.replace("1,", "1"), lambda keys: not keys)


@pytest.mark.parametrize(
    "text", ["", "{", "[1 2]", "[,]", '{"a" 1}', "{a: 1}", "{} {}", "[1] /* open", "['a']"]
)
def test_what_no_client_reads_is_refused(text):
    with pytest.raises(json.JSONDecodeError):
        jsonc.parse(text)
