"""Recovery is written once, as coroutines. A sync app runs them without an event loop.

That works because under `Blocking` nothing that they await ever suspends.
"""

import asyncio
import contextvars
import inspect
import threading
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

import anyio

from riskwake.util.threads import in_thread, loop_is_running

T = TypeVar("T")


class Caller(Protocol):
    async def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Calls a user's function, sync or async."""
        ...

    async def offload(self, function: Callable[[], T]) -> T:
        """Calls a slow, blocking function."""
        ...

    async def sleep(self, seconds: float) -> None: ...

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Starts work in the background."""
        ...


class Blocking:
    async def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        result = function(*arguments)
        if not inspect.isawaitable(result):
            return result
        if not loop_is_running():
            return anyio.run(_awaited, result)
        # As in a notebook.
        with ThreadPoolExecutor(1) as pool:
            context = contextvars.copy_context()
            return pool.submit(lambda: context.run(lambda: anyio.run(_awaited, result))).result()

    async def offload(self, function: Callable[[], T]) -> T:
        return function()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        threading.Thread(target=complete, args=(work,), name="riskwake-replay", daemon=True).start()


class Awaiting:
    """A sync function goes to a thread, since nobody knows how long it would hold the loop."""

    _tasks: set[Awaitable[None]] = set()  # noqa: RUF012  # a loop holds its tasks only weakly

    async def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        is_async = inspect.iscoroutinefunction(function)
        result = function(*arguments) if is_async else await in_thread(function, *arguments)
        return await result if inspect.isawaitable(result) else result

    async def offload(self, function: Callable[[], T]) -> T:
        return await in_thread(function)

    async def sleep(self, seconds: float) -> None:
        await anyio.sleep(seconds)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work, context=contextvars.Context())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


async def _awaited(awaitable: Awaitable[T]) -> T:
    return await awaitable


def complete(work: Awaitable[T]) -> T:
    """The result of an awaitable that never suspends."""
    try:
        work.__await__().send(None)
    except StopIteration as finished:
        result: T = finished.value
        return result
    raise RuntimeError("a sync run awaited something that needs an event loop")


def iterate(chunks: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    """An async generator that never suspends, as a plain one."""
    try:
        while True:
            try:
                chunk = complete(chunks.__anext__())
            except StopAsyncIteration:
                return
            yield chunk
    finally:
        complete(chunks.aclose())
