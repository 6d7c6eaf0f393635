"""One request as the guards see it, whatever its era or transport.

What every call makes is a Struct, which is built in C.
"""

import os
import time
from collections.abc import Awaitable, Callable
from typing import Any, Literal

from msgspec import Struct, field

from gatepost.pipeline.manifest import Entry, Kind
from gatepost.pipeline.refusal import Refusal
from gatepost.wire.codec import Json

Outcome = Literal["ok", "rejected", "error", "cancelled", "input_required"]


class Caller(Struct, frozen=True):
    id: str  # local, anonymous, key:ID or oidc:SUB
    roles: tuple[str, ...] = ()
    claims: Json = field(default_factory=dict)


LOCAL = Caller("local")
ANONYMOUS = Caller("anonymous")


class Decision(Struct):
    """The policy's answer, with the input that replay needs to ask again."""

    allowed: bool
    denials: list[str]
    asks: list[str]
    labels: list[str]
    policy: str  # digest of the sources and rules in force
    input: Json


class Call(Struct, eq=False):
    """One round of one request."""

    method: str
    params: Json  # exactly what is forwarded, under the server's own names
    caller: Caller
    upstream: str  # "" where a name leads to no upstream
    name: str | None = None  # the tool, prompt or URI; for tasks/*, the tool that began the task
    arguments: Json = field(default_factory=dict)  # for other methods than tools and prompts: the params
    judged: bool = True
    from_server: bool = False  # sampling, elicitation, or a server's request that we do not know
    can_elicit: bool = False  # a question can be put to this client's user, by raising Question
    id: str = field(default_factory=lambda: os.urandom(12).hex())
    round: int = 1
    continued: bool = False  # an earlier round was forwarded, so it was charged and approved
    answer: Json | None = None  # the user's reply to the Question of the round before

    # Set by the pipeline.
    kind: Kind | None = None  # of `entry`
    entry: Entry | None = None  # the tool or prompt, or the template that a URI falls under
    in_convoy: bool = False  # it yields before each costly step, so that the others catch up
    forwarded: bool = False
    response: Json | None = None  # holds "result" or "error"; result hooks edit or replace it
    result_len: int = 0  # bytes, as the server sent it
    refusal: Refusal | None = None
    observed: list[Refusal] = field(default_factory=list)  # what `mode: observe` let through
    outcome: Outcome = "cancelled"
    started: float = field(default_factory=time.perf_counter)
    duration: float = 0.0
    waited: float = 0.0  # the part of `duration` spent on the server

    # Set by guards, for later ones.
    labels: list[str] = field(default_factory=list)  # of this caller's earlier calls
    decision: Decision | None = None
    redactions: dict[str, int] = field(default_factory=dict)  # by kind
    undo: list[Callable[[], Awaitable[Any]]] = field(default_factory=list)  # run unless it is forwarded
    logged: bool = False  # the request record is written


class Listing(Struct):
    """One upstream's items on their way to one caller. Guards replace `entries`, never edit one."""

    method: str  # tools/list, prompts/list, resources/list or resources/templates/list
    upstream: str
    caller: Caller
    entries: list[Entry]  # each has a definition
    labels: list[str] = field(default_factory=list)
