"""Waiting for blocking work from a coroutine."""

import asyncio
import contextvars
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

import anyio
import anyio.to_thread

T = TypeVar("T")


def loop_is_running() -> bool:
    return asyncio._get_running_loop() is not None


async def in_thread(function: Callable[..., T], *arguments: Any) -> T:
    """Calls it in a copy of this context. If the caller is cancelled, it may still finish.

    It takes nothing that the app may need meanwhile: not the loop, not the loop's executor, and,
    having a limiter of its own, none of the threads that Starlette runs sync endpoints on.
    """
    return await anyio.to_thread.run_sync(function, *arguments, limiter=anyio.CapacityLimiter(1))


def set_up(function: Callable[[], T]) -> T:
    """Calls a function that imports modules or looks at local files, for a caller that is sync.

    A running loop waits for it, as it would for an import. But `langgraph dev` raises on any file
    access on the loop's own thread, so there it is called on another.
    """
    if not loop_is_running():
        return function()
    result: Future[T] = Future()
    finished: queue.SimpleQueue[None] = queue.SimpleQueue()

    def call() -> None:
        try:
            result.set_result(function())
        except BaseException as error:
            result.set_exception(error)
        finished.put(None)

    threading.Thread(target=contextvars.copy_context().run, args=[call], daemon=True).start()
    finished.get()
    return result.result()
