"""Waiting for blocking work from a coroutine."""

import asyncio
from collections.abc import Callable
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
