"""Lets only a few reads be worked on at once, so that they leave time and memory for ingest."""

import asyncio
from contextlib import AsyncExitStack
from weakref import WeakValueDictionary

from fastapi import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from riskwake.server.refusal import Refusal

AT_ONCE = 2
MAX_WAIT_SECONDS = 30
# Quick, and wanted by machines that must not wait behind people.
_UNQUEUED = ("/healthz", "/metrics", "/static/", "/api/v1/profiles/", "/api/v1/apps/")


class Readers:
    """Those of one address take turns, so a crowd on one long run leaves room for other pages."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._places = asyncio.Semaphore(AT_ONCE)
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "GET" or scope["path"].startswith(_UNQUEUED):
            return await self._app(scope, receive, send)
        async with AsyncExitStack() as held:
            try:
                async with asyncio.timeout(MAX_WAIT_SECONDS):
                    turn = self._turns.setdefault(scope["path"], asyncio.Lock())
                    await held.enter_async_context(turn)
                    await held.enter_async_context(self._places)
            except TimeoutError:
                raise Refusal(503, "too many pages are being read; try again shortly") from None
            if await Request(scope, receive).is_disconnected():
                raise Refusal(503, "the reader has left")

            async def release_and_send(message: Message) -> None:
                await held.aclose()  # the work is done, and a slow client must not keep its place
                await send(message)

            return await self._app(scope, receive, release_and_send)
