"""A client and its requests, as the downstream side hands them to the pipeline."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct, field

from gatepost.pipeline.call import Caller
from gatepost.wire.codec import Json
from gatepost.wire.jsonrpc import Id

if TYPE_CHECKING:
    from gatepost.pipeline.relay import Listener

Send = Callable[[Json], None]


class Session(Protocol):
    """What only a legacy client has: a way to hear of things outside a request, and to be asked."""

    @property
    def attending(self) -> bool: ...

    def send(self, message: Json) -> None: ...

    async def ask(self, method: str, params: Json, send: Send) -> Json: ...


class Client(Struct, eq=False):
    """A legacy session, or what one modern request says of its sender."""

    caller: Caller
    revision: str
    capabilities: Json
    info: Json | None
    modern: bool
    log_level: str | None = None
    session: Session | None = None
    greeting: Json = field(default_factory=dict)  # the params of its `initialize`
    listeners: dict[str, "Listener"] = field(default_factory=dict)  # of the session, by upstream
    gone: bool = False  # its session has ended, so nothing may be started for it

    def can_answer(self, capability: str, mode: str | None = None) -> bool:
        declared = self.capabilities.get(capability)
        if type(declared) is not dict:
            return False
        return mode is None or mode in declared or (mode == "form" and "url" not in declared)


class Request(Struct):
    id: Id | None  # None for a notification
    method: str
    params: Json
    client: Client
    caller: Caller  # a session's roles may change with each token
    send: Send  # for messages that belong to this request
    headers: Mapping[str, str] | None = None  # of a modern HTTP request
