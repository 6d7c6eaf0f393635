"""A modern client's call, kept open at a legacy server while the client answers that server."""

import asyncio
import itertools
from collections.abc import Coroutine
from typing import Any

from gatepost.background import spawn
from gatepost.pipeline.client import Request
from gatepost.pipeline.refusal import Refusal
from gatepost.pipeline.relay import Relay
from gatepost.wire.codec import Json
from gatepost.wire.jsonrpc import RpcError, member
from gatepost.wire.translate import question_for_modern


class Parked:
    def __init__(self, relay: Relay, exchange: Coroutine[Any, Any, Json]) -> None:
        self.relay = relay
        relay.ask_client = self._ask
        self._keys = itertools.count(1)
        self._questions: dict[str, tuple[Json, asyncio.Future[Json]]] = {}
        self._news = asyncio.Event()
        self._exchange = spawn(exchange, Refusal, RpcError)
        self._exchange.add_done_callback(lambda _: self._news.set())

    async def next(self) -> Json | None:
        """The server's response, or None once it has `questions`."""
        try:
            while not self._exchange.done():
                if self._questions:
                    self.relay.send = _nobody
                    return None
                self._news.clear()
                await self._news.wait()
        except asyncio.CancelledError:
            self.abandon()
            raise
        return self._exchange.result()

    @property
    def questions(self) -> Json:
        return {key: question for key, (question, _) in self._questions.items()}

    def resume(self, request: Request, answers: Json) -> None:
        self.relay.send = request.send
        self.relay.progress_token = member(request.params, "_meta").get("progressToken")
        for key, answer in answers.items():
            if key in self._questions and type(answer) is dict:
                self._questions.pop(key)[1].set_result({"result": answer})

    def abandon(self) -> None:
        self._exchange.cancel()
        for _, answer in self._questions.values():
            if not answer.done():
                answer.set_result({"error": {"code": -32603, "message": "The client did not answer"}})

    async def _ask(self, method: str, params: Json) -> Json:
        key = f"{method.partition('/')[0]}-{next(self._keys)}"
        answer: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self._questions[key] = question_for_modern(method, params), answer
        self._news.set()
        try:
            return await asyncio.shield(answer)
        finally:
            self._questions.pop(key, None)


def _nobody(message: Json) -> None:
    """Between rounds no stream is open to the client."""
