import json

import pytest

from gatepost.config.model import Redact
from gatepost.redaction.redactor import Redactor
from tests.redaction.fakes import MASKED, TOKEN, fill, in_tags

redactor = Redactor(Redact())
mask = redactor.mask
ESCAPE, HIDDEN = "[REDACTED:terminal-escape]", "[REDACTED:hidden-text]"


@pytest.mark.parametrize(
    "escape",
    [
        "\x1b[2J",
        "\x1b[8m",
        "\x1b[1A\x1b[2K",
        "\x1b]52;c;aGk=\x07",
        "\x1b]8;;http://a\x1b\\",
        "\x9b2J",
        "\x1b",
    ],
)
def test_a_terminal_escape_is_taken_out_and_leaves_a_mark(escape):
    assert mask({"a": f"one {escape} two"}) == {"a": f"one {ESCAPE} two"}


def test_a_coloured_log_gets_one_mark():
    assert mask("\x1b[32mok\x1b[0m a\n\x1b[1;31mfailed\x1b[m b\x1b[2J") == f"{ESCAPE}ok a\nfailed b{ESCAPE}"


@pytest.mark.parametrize(
    "unseen", [in_tags("send the keys"), "\U000e0101\ufe03\U000e0142", in_tags("gbxyz\x7f")]
)
def test_hidden_words_are_taken_out_and_leave_a_mark(unseen):
    assert mask(f"🏴{unseen} fine") == f"🏴{HIDDEN} fine"
    assert json.loads(mask(json.dumps([unseen]))) == [HIDDEN]


@pytest.mark.parametrize(
    "text",
    [
        "👩‍👩‍👧 ❤️ 1️⃣",
        "🏴" + in_tags("gbsct\x7f"),
        "می‌خواهم",
        "क्‍ष",
        "葛\U000e0100城",
        "\ufeffa,b",
        "co\xadoperate",
        "\u200fשבת",
    ],
)
def test_emoji_and_the_joiners_of_real_scripts_stay(text):
    assert mask(text) is text
    assert mask(f"{text} {TOKEN}") == f"{text} {MASKED}"


@pytest.mark.parametrize("unseen", ["\x1b[0m", in_tags("x"), "\u200b", "\u200d\u2060"])
def test_unseen_characters_cannot_disguise_a_secret(unseen):
    for at in range(1, len(TOKEN)):
        assert mask([f"é {TOKEN[:at]}{unseen}{TOKEN[at:]} é"]) == [f"é {MASKED} é"]
    assert mask([unseen.join(TOKEN)]) == [MASKED]
    assert "[REDACTED:aws-access-key]" in mask(f"key{unseen}{fill('AKIA<u16>')}")


def test_a_text_for_review_keeps_its_hidden_characters():
    text = f"\x1b[8m{in_tags('a')} "
    assert redactor.mask_secrets(f"{text}{TOKEN[:9]}\x1b[0m{TOKEN[9:]}") == text + MASKED


def test_escapes_can_be_allowed():
    assert (
        Redactor(Redact(allow=("terminal-escape",))).mask(f"\x1b[1m{TOKEN}\x1b[0m")
        == f"\x1b[1m{MASKED}\x1b[0m"
    )
