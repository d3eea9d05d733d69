"""Counts the tokens that a check spends on AutoGen's model clients."""

from collections.abc import AsyncGenerator
from typing import Any

from autogen_core.models import CreateResult

from riskwake.replay.scope import Spending, spending
from riskwake_autogen.intercept import Invoked


def outside_a_run(invoked: Invoked) -> Any:
    if (spent := spending.get()) is None:
        return invoked()
    streams = invoked.method.__name__ == "create_stream"
    return _stream(invoked, spent) if streams else _create(invoked, spent)


async def _create(invoked: Invoked, spent: Spending) -> Any:
    return _count(await invoked(), spent)


async def _stream(invoked: Invoked, spent: Spending) -> AsyncGenerator[Any, None]:
    async for item in invoked.stream():
        yield _count(item, spent)


def _count(item: Any, spent: Spending) -> Any:
    if isinstance(item, CreateResult):
        spent.add(item, item.usage.prompt_tokens + item.usage.completion_tokens)
    return item
