"""A model that the user's own function asks, with whatever SDK it likes."""

import inspect
import os
import threading
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING

from riskwake.review.chat_replies import Completion, Messages, NoReply, Wasted, quoting
from riskwake.review.prompt import REPLY_TOKENS

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

Ask = Callable[[Messages], str | Awaitable[str]]

callers_loop: "ContextVar[AbstractEventLoop | None]" = ContextVar("loop", default=None)
"""Set while an async app waits for the reply. Its clients may work on no other loop."""


class Function:
    reply_limit = REPLY_TOKENS

    def __init__(self, ask: Ask, timeout: float) -> None:
        self._ask, self._timeout = ask, timeout

    def identify(self, messages: Messages) -> object:
        return messages

    def complete(self, messages: Messages) -> Completion:
        import asyncio

        try:
            reply = self._ask(messages)
            if inspect.isawaitable(reply):
                loop = callers_loop.get() or _own_loop(os.getpid())
                timely = asyncio.wait_for(reply, self._timeout)
                reply = asyncio.run_coroutine_threadsafe(timely, loop).result(self._timeout)
        except TimeoutError:
            raise Wasted(f"it gave no reply in {self._timeout:g} s") from None
        except Exception as error:
            raise NoReply(quoting(f"it raised {type(error).__name__}", str(error))) from error
        if not isinstance(reply, str):
            raise NoReply(f"its function returned a {type(reply).__name__}, not the reply's text")
        return Completion(reply)


@cache
def _own_loop(process: int) -> "AbstractEventLoop":
    """One for good, since an async client keeps its connections on the loop that made them."""
    import asyncio

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="riskwake-reviewer-loop", daemon=True).start()
    return loop
