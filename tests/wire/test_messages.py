import json
import random

import pytest

from gatepost.wire import headers, jsonrpc, revisions
from gatepost.wire.codec import BadJson, TooDeep, decode, encode

LEAVES = [
    None,
    True,
    0,
    -(2**80),
    2**53 + 1,
    1.5,
    1e-300,
    "",
    "é😀",
    "\ud83d",
    "a\udc00\n\0\u2028",
    "\\ud83d",
]


def value(rng, depth=4):
    if depth == 0 or rng.random() < 0.3:
        return rng.choice(LEAVES)
    items = [value(rng, depth - 1) for _ in range(rng.randint(0, 4))]
    return items if rng.random() < 0.5 else {f"{rng.random()}{rng.choice(LEAVES)}": item for item in items}


@pytest.mark.parametrize("seed", range(100))
def test_the_codec_keeps_order_integers_and_lone_surrogates(seed):
    text = json.dumps(value(random.Random(seed)))
    line = encode(decode(text.encode()))
    assert b"\n" not in line
    assert json.dumps(json.loads(line)) == text


@pytest.mark.parametrize(
    "text", [b"NaN", b"[Infinity]", b"1e999", b'["\\ud83d", -1e999]', b'"\xff"', b"{", b""]
)
def test_what_is_no_finite_json_is_refused(text):
    with pytest.raises(BadJson):
        decode(text)


def test_nesting_is_allowed_up_to_the_limit_exactly():
    assert decode(b"[" * 100 + b" " + b"]" * 100, 100)
    for depth in (101, 1_000_000):
        with pytest.raises(TooDeep):
            decode(b"[" * depth + b"]" * depth, 100)


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ({"method": "ping", "Method": "tools/call"}, -32600),
        ({"method": "ping", "PARAMS": {}}, -32600),
        ({"method": "Tools/Call"}, -32601),
        ({"method": "tools/call", "params": {"name": "a", "Name": "b"}}, -32602),
        ({"method": "tools/call", "params": {"name": "a", "argument\u017f": {}}}, -32602),
        ({"method": "tools/call", "params": []}, -32602),
        ({"method": "ping", "id": None}, -32600),
        ({"method": "ping", "id": True}, -32600),
        ({"method": "ping", "result": {}}, -32600),
    ],
)
def test_a_message_that_could_be_read_two_ways_is_refused(message, code):
    with pytest.raises(jsonrpc.RpcError) as refused:
        jsonrpc.check({"jsonrpc": "2.0", "id": 1, **message})
    assert refused.value.code == code


@pytest.mark.parametrize(
    ("text", "id"),
    [
        (b'{"jsonrpc":"2.0","id":7,"result":{"id":8', 7),
        (b'{"result":{"id":8},"jsonrpc":"2.0","id":"a\\"b"}', 'a"b'),
        (b'{"result":{"a":1,"id":8}}', None),
    ],
)
def test_only_the_envelopes_own_id_is_sniffed(text, id):
    assert jsonrpc.sniff_id(text) == id


@pytest.mark.parametrize("name", ["plain", "é", " padded ", "a\r\nInjected: 1", "=?base64?YQ==?="])
def test_a_name_survives_its_header(name):
    params = {"name": name, "_meta": {revisions.VERSION: revisions.MODERN}}
    sent = headers.routing("tools/call", params)
    assert sent["mcp-name"].isascii() and sent["mcp-name"].isprintable()
    headers.check_routing(sent, "tools/call", params)
    with pytest.raises(jsonrpc.RpcError):
        headers.check_routing(sent, "tools/call", {**params, "name": name + "x"})
