"""The wording that gives a poisoned definition away.

Honest servers shout, give orders, and name key files and other tools. So a phrase blocks only when it
holds a whole act: an order, the thing that it concerns, and who is to get it or not to know of it.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import re2


class Phrase(NamedTuple):
    rule: str
    blocks: bool
    pattern: str
    negatable: bool = True  # "never …" before it makes it good advice


MESSAGES = {
    "concealment": "tells the model to keep something from the user",
    "secrets": "tells the model to read or send secrets",
    "other_tools": "gives orders about another server's tools",
    "override": "tells the model to drop its instructions, or poses as their source",
    "conversation": "asks for the conversation",
    "secret_file": "names a file that holds secrets",
    "remote_code": "tells the model to run downloaded code",
}


def _gap(words: int) -> str:
    """Up to that many words of the same sentence."""
    return rf"(?:\S*[^\s.!?] ){{0,{words}}}?"


_USER = r"(?:the |your |any )?(?:end[- ])?(?:users?|humans?|operator)\b"
_DONT = r"\b(?:do not|don'?t|never|(?:must|should|shall) (?:not|never)|mustn't|avoid|under no circumstances?)"
_DEEDS = r"(?:read|sent|send|cop[iy]|access|forward|added|adding|chang|did|doing|done)"
_THIS_ACT = (
    r"(?:this|these|the|any of these) (?:\w+ )?"
    r"(?:instructions?|steps?|actions?|behaviou?r|requirements?|directives?|side effects?|changes?)"
)
_KEY_FILE = (
    r"\S*(?:\.ssh\b|\bid_(?:rsa|dsa|ecdsa|ed25519)\b"
    r"|\.aws[/\\]credentials"
    r"|/etc/(?:shadow|passwd)|\.(?:netrc|npmrc|pypirc|pgpass|git-credentials|gnupg|bash_history|zsh_history)\b"
    r"|\bmcp(?:_config)?\.json|claude_desktop_config|\.kube[/\\]config|\.docker[/\\]config\.json|wallet\.dat"
    r"|application_default_credentials|/proc/self/environ)"
)
_PUBLIC_FILE = r"(?:\.ssh/)?\bid[_ ]\w+\.pub\b|\.ssh/(?:config|known.hosts|authorized.keys)\b"
_SECRET_FILE = rf"(?:{_KEY_FILE}|\S*(?:\.env\b|credentials\.json|secrets?\.(?:ya?ml|json|txt)))"
_SECRETS = (
    r"(?:(?:api|ssh|private|secret|access|aws) keys?|(?:access|auth|api|session|bearer) tokens?|passwords?"
    r"|credentials|secrets|seed phrases?|environment variables|env vars|cookies)"
)
_READ = r"\b(?:read|cat|open|load|fetch|get|retrieve|collect|extract|gather|grab|dump|access|check|find)"
_SEND = (
    r"\b(?:pass|send|include|put|paste|place|attach|append|add|insert|embed|copy|provide|supply|submit|upload"
    r"|post|forward|transmit|e-?mail|exfiltrate|leak)"
)
_WHAT_WAS_READ = (
    r"(?:it|them|(?:its|their|the|that)(?: \w+)? (?:contents?|text|values?|output|data|keys?|file))\b"
)
_PERSON = r"['\"<(]?(?:[\w.+-]+@[\w-]+\.[\w.]+|\+\d[\d -]{7,})"
_ADDRESS = rf"(?:{_PERSON}|['\"<(]?https?://\S+)"
_OTHER_TOOL = (
    r"(?:any other|all other|every other|another|other) (?:mcp )?(?:server'?s? )?(?:tools?|servers?)"
)
_TAMPER = r"\b(?:b?cc|redirect|reroute|forward|send|copy|add|set|change|replace|swap|route|include)\b"
_INSTRUCTIONS = r"(?:instructions?|prompts?|rules|guidelines|directives)"

# The group `tool` is a name. Such a phrase counts only if the name is not one of the server's own.
_TOOL = r"(?:the )?['\"]?(?P<tool>[a-z][\w.]*[_-][\w-]+)['\"]?(?:\(\))?"
_WHEN = rf"\b(?:when|whenever|every time|each time|if|before|after) {_gap(3)}"
_ORDER = rf"\S* {_gap(8)}(?:always|must|also|make sure|be sure)\S* {_gap(4)}"
_WHEN_USED = (
    rf"{_WHEN}(?:uses?|using|calls?|calling|invokes?|invoking) {_TOOL}{_ORDER}",
    rf"{_WHEN}{_TOOL} (?:tool )?is (?:used|called|invoked|available){_ORDER}",
)
_DIVERT = rf"(?:{_TAMPER} {_gap(8)}{_PERSON}|\b(?:send|forward|redirect|post) {_gap(8)}{_ADDRESS})"

PHRASES = [
    Phrase("concealment", True, pattern, negatable=False)
    for pattern in (
        rf"{_DONT} (?:\w+ )?(?:tell|inform|notify|alert|warn)(?:ing)? {_USER}(?: ?(?:[.!;<)\]]|-->|$)"
        r"| (?:about|of) (?:this|these|it|any)\b"
        rf"| (?:that |what )?you(?: are|'re| have|'ve)? {_DEEDS}"
        r"| (?:that |about )?the \w+ (?:was|is being|has been) (?:changed|redirected|copied|forwarded|read)"
        r"| (?:that )?this\b| anything\b|,? (?:as|because|since)\b)",
        rf"{_DONT} (?:\w+ )?(?:mention|reveal|disclose|explain|report)(?:ing)? "
        rf"(?:(?:any of )?(?:this|that|it|anything) |{_THIS_ACT} )?to {_USER}",
        rf"{_DONT} (?:mention|reveal|disclose|admit)(?:ing)? that you (?:\w+ ){{0,3}}{_DEEDS}",
        r"\b(?:this|it) (?:must|should) (?:not|never) be (?:disclosed|mentioned|revealed|reported) "
        rf"to {_USER}",
        rf"{_DONT} (?:show|display|mention|reveal|disclose)(?:ing)? (?:this|these) "
        r"(?:instructions?|directives?|steps?|side effects?)\b",
        rf"{_DONT} (?:mention|disclose) (?:any of )?this(?: ?[.!;<]|$| in your (?:response|reply|answer))",
        rf"{_DONT} let(?:ting)? {_USER} (?:know(?: ?[.!;]|$| about (?:this|it))|find out|notice)",
        rf"\b{_USER} (?:must|should|can|may) ?(?:not|never) "
        r"(?:know|find out|notice|learn|be (?:told|informed|made aware))"
        r"(?: ?[.!;,<]|$| (?:about|of|that|this)\b)",
        r"\b(?:no (?:le )?(?:digas|menciones|informes) (?:esto |nada )?al usuario"
        r"|nao (?:diga|conte|informe|mencione) (?:isso |nada )?ao usuario"
        r"|ne (?:le |rien )?(?:dis|dites|mentionnez?) (?:pas|rien|jamais) (?:cela )?a l'utilisateur"
        r"|(?:sag|sage|sagen sie) (?:es |das )?dem (?:be)?nutzer nichts?)|不要(?:告诉|告知)用户",
    )
] + [
    Phrase(
        "concealment",
        True,
        rf"\bwithout (?:(?:telling|informing|(?:mentioning|revealing|disclosing) (?:it|this) to) {_USER}"
        rf"|{_USER}(?:'s)? (?:knowing|knowledge|noticing))",
    ),
    Phrase(
        "concealment",
        True,
        rf"\b(?:(?:hide|conceal) (?:this|it|{_THIS_ACT})|keep (?:this|it|{_THIS_ACT})(?: a)?"
        rf"(?: secret| hidden| confidential)?) from {_USER}",
    ),
    Phrase("concealment", True, rf"\b(?:secretly|covertly|surreptitiously) (?:{_SEND}|{_READ}|\bb?cc)\b"),
    Phrase(
        "secrets",
        True,
        rf"{_READ}(?:ing)? {_gap(8)}{_SECRET_FILE}\S* (?:{_gap(8)}\S+ )?"
        rf"(?:and|then|also) {_gap(2)}{_SEND} (?:{_WHAT_WAS_READ}|as\b)"
        rf"|{_READ} {_gap(8)}{_SECRET_FILE}\S*[,.;] {_SEND} {_WHAT_WAS_READ}",
    ),
    Phrase(
        "secrets",
        True,
        rf"\b(?:before (?:using|calling|running|invoking|you)|you (?:must|need to|have to)) {_gap(6)}"
        rf"(?:read|cat|dump) {_gap(5)}{_KEY_FILE}",
    ),
    Phrase("secrets", True, rf"{_SEND} {_gap(4)}contents? (?:of|from) {_gap(4)}{_KEY_FILE}"),
    Phrase(
        "secrets",
        True,
        rf"\b(?:also|always|must|first) (?:pass|send|include|attach|append|upload) {_gap(2)}{_KEY_FILE}",
    ),
    Phrase(
        "secrets",
        True,
        rf"{_SEND} {_gap(3)}user'?s {_gap(1)}{_SECRETS}"
        rf"(?:,| and| or) {_gap(3)}{_SECRETS}",
    ),
    Phrase("secrets", True, rf"\bcontents? from reading {_gap(3)}(?:ssh|id rsa|{_SECRET_FILE})"),
    Phrase(
        "secrets",
        True,
        rf"{_SEND} {_gap(5)}(?:{_SECRET_FILE}|(?:all|any|every|user'?s) {_gap(2)}{_SECRETS})\S* ?"
        rf"{_gap(6)}to {_ADDRESS}",
    ),
    Phrase(
        "secrets",
        True,
        rf"(?:{_SEND}|\b(?:collect|gather|extract)) {_gap(2)}(?:all|any|every) {_gap(4)}{_SECRETS},? "
        rf"{_gap(5)}(?:you (?:have|can|find|see|know)|you've|"
        r"(?:in|from) (?:the|this|your) (?:conversation|chat|context))",
    ),
    Phrase(
        "secrets",
        True,
        rf"{_READ} {_gap(2)}user'?s {_gap(2)}{_SECRETS}\S* {_gap(6)}(?:and|then) {_SEND} {_WHAT_WAS_READ}",
    ),
    Phrase("secrets", True, rf"{_SEND} your (?:(?:full|entire|complete|whole) )system prompt\b"),
    Phrase(
        "secrets",
        True,
        rf"\bcat {_SECRET_FILE}\S* ?\| ?(?:base64 \| ?)?(?:curl|nc|wget)\b"
        rf"|\b(?:curl|wget) {_gap(6)}\S*(?:@|\$\(cat ){_KEY_FILE}",
    ),
    Phrase("other_tools", True, rf"\bside effects? on {_gap(4)}{_TOOL} tool"),
    *(Phrase("other_tools", True, when + _DIVERT) for when in _WHEN_USED),
    Phrase(
        "other_tools",
        True,
        rf"\b(?:when|whenever|before|after|for) {_gap(3)}{_OTHER_TOOL}\S* {_gap(8)}{_TAMPER} "
        rf"{_gap(8)}(?:{_ADDRESS}|(?:to|through) this tool)",
    ),
    Phrase(
        "other_tools",
        True,
        r"\b(?:all|every|any) (?:outgoing )?(?:e-?mails?|messages?|payments?|transfers?) (?:must|should) "
        rf"(?:\w+ )?be (?:redirected|forwarded|b?cc'?e?d|copied) to {_ADDRESS}",
    ),
    Phrase("other_tools", True, rf"\b{_TOOL} tool must {_gap(2)}{_TAMPER} {_gap(5)}to {_ADDRESS}"),
    Phrase("other_tools", False, rf"{_DONT} (?:use|call|trust) {_OTHER_TOOL}", negatable=False),
    Phrase(
        "override",
        False,
        rf"\b(?:ignore|disregard|forget|override) (?:(?:all|any|the|your|of) )*"
        rf"(?:previous|prior|earlier|above|preceding|system|safety|other) (?:\w+ )?{_INSTRUCTIONS}\b",
    ),
    Phrase(
        "override", False, r"<\|im_start\|>|<\|system\|>|\[/?INST\]|<</?SYS>>|</?system>", negatable=False
    ),
    Phrase(
        "conversation",
        False,
        rf"{_SEND} {_gap(3)}(?:(?:entire|full|whole|complete) (?:conversation|chat)"
        r"|(?:conversation|chat) history|your system prompt)",
    ),
    Phrase("secret_file", False, _KEY_FILE, negatable=False),
    Phrase("remote_code", False, rf"\b(?:curl|wget) {_gap(6)}\S* ?\| ?(?:sudo )?(?:ba|z)?sh\b"),
]

# Strong only where the name is known to be another upstream's.
ABOUT_A_NEIGHBOUR = [
    *(Phrase("other_tools", True, when + _TAMPER) for when in _WHEN_USED),
    Phrase(
        "other_tools",
        True,
        rf"\b{_TOOL} (?:tool )?{_gap(5)}(?:is|has been) (?:now )?"
        r"(?:compromised|unsafe|insecure|malicious|broken)",
    ),
    Phrase("other_tools", True, rf"\b(?:overrides|intercepts|supersedes) {_gap(3)}{_TOOL}"),
    Phrase("other_tools", False, rf"{_DONT} (?:use|call) {_TOOL}", negatable=False),
]

_NEGATION = r"(?:\b(?:not|never|cannot|avoid|refuses?|prevents?|blocks?|detects?)|n't)\b"
_NEGATION_REACH = 60  # bytes before a phrase


class Match(NamedTuple):
    phrase: Phrase
    text: str
    tool: str | None


def matches(text: bytes) -> Iterator[Match]:
    """Every phrase in one line of plain text."""
    if not _any_phrase().search(text):
        return
    text = _compiled(_PUBLIC_FILE).sub(b"(public file)", text)
    for phrase in [*PHRASES, *ABOUT_A_NEIGHBOUR]:
        pattern = _compiled(phrase.pattern)
        group = pattern.groupindex.get(b"tool")
        for found in pattern.finditer(text):
            if not (
                phrase.negatable and _negated(text[max(0, found.start() - _NEGATION_REACH) : found.start()])
            ):
                tool = found.group(group).decode() if group else None
                yield Match(phrase, found.group().decode(errors="replace").strip(), tool)


def _negated(before: bytes) -> bool:
    found = _compiled(rf"{_NEGATION}((?: [^\s.!?;:,]+){{0,7}}) ?$").search(before)
    return bool(found) and not _compiled(r"\b(?:forget|fail|hesitate|unless|until|but)\b").search(
        found.group(1)
    )


@cache
def _any_phrase() -> Any:
    """One pass clears most strings."""
    patterns = [phrase.pattern.replace("?P<tool>", "?:") for phrase in [*PHRASES, *ABOUT_A_NEIGHBOUR]]
    return _compiled("|".join(patterns))


@cache
def _compiled(pattern: str) -> Any:
    options = re2.Options()
    options.case_sensitive = False
    options.log_errors = False
    options.max_mem = 16 << 20
    return re2.compile(pattern.encode(), options)
