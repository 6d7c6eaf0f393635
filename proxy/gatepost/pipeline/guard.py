"""The hooks that a guard may override. Any exception in one refuses the call."""

from collections.abc import Callable, Sequence

from gatepost.pipeline.call import Call, Listing
from gatepost.pipeline.manifest import Manifest
from gatepost.pipeline.refusal import Code
from gatepost.wire.codec import Json

# Puts an event other than a call into the audit log. It never raises.
Record = Callable[[str, Json], None]


class Question(Exception):
    """Raised in `on_request` to ask the user. The next round carries `Call.answer`."""

    def __init__(self, message: str) -> None:
        self.message = message


class Guard:
    failure: Code = "policy_error"  # the refusal that an unexpected exception becomes
    advisory = False  # under `mode: observe` its refusals are only recorded
    costly = False  # the calls of a convoy enter its `on_request` together
    judged_only = True  # `on_request` skips lists, pings, completions and tasks

    async def on_manifest(self, manifest: Manifest) -> None:
        """Before every use of a manifest, so it must be cheap when nothing has changed."""

    async def on_list(self, listing: Listing) -> None:
        """Before items reach a client. The list's whole response then passes `on_result`."""

    async def on_request(self, call: Call) -> None:
        """Before the server hears of a call. Raise Refusal to stop it."""

    async def on_result(self, call: Call) -> None:
        """Before any response of a server, to any method, reaches the client."""

    def on_server_message(self, upstream: str, message: Json) -> None:
        """Edit a server's notification or request in place, before it reaches a client."""

    def on_end(self, call: Call) -> None:
        """Once for every round of every call, however it ended."""

    async def on_use(self, manifests: Sequence[Manifest]) -> None:
        """Once per connection, at a real client's first call or when it ends without one."""
