"""Context providers that may save a reply outside the session, where no rollback reaches.

An agent that is called by itself saves to them when its call ends: only the attempt that stands.
"""

from collections.abc import Awaitable, Callable, Container, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from agent_framework import (
    CompactionProvider,
    ContextProvider,
    HistoryProvider,
    InMemoryHistoryProvider,
    RawAgent,
)

from riskwake.adapter import AttemptEnded, Journal
from riskwake.replay.tool_call import declaration
from riskwake_agent_framework.wrapping import current, wrapping

OUR_SOURCE_ID = "riskwake"
_IN_SESSION = (ContextProvider.after_run, CompactionProvider.after_run)

Hook = Callable[..., Awaitable[None]]


def lasting_memories(agent: RawAgent[Any]) -> list[ContextProvider]:
    return [
        provider
        for provider in agent.context_providers
        if type(provider) is not InMemoryHistoryProvider
        and type(provider).after_run not in _IN_SESSION
        and provider.source_id != OUR_SOURCE_ID
    ]


def can_wait(agent: RawAgent[Any], provider: ContextProvider) -> bool:
    """Not if the app has asked that each model call be saved at once."""
    saves_each_call = agent.require_per_service_call_history_persistence
    return not (saves_each_call and isinstance(provider, HistoryProvider))


def obstacle(provider: ContextProvider) -> str:
    return (
        f"the context provider {provider.source_id} may save a reply where no rollback reaches. If "
        f'it saves only to the session, add Recovery(nodes={{"{provider.source_id}": "repeat"}})'
    )


def check_memories(here: Journal, agent: RawAgent[Any]) -> None:
    saves = _delayed.get(here)
    for provider in _undeclared(here, agent):
        if saves is None or provider not in saves.providers:
            here.recorder.unsound = obstacle(provider)


class DelayedSaves:
    """Those of one execution."""

    def __init__(self) -> None:
        self.providers: Container[ContextProvider] = ()
        self.waiting: list[tuple[ContextProvider, Hook, dict[str, Any]]] = []

    @contextmanager
    def delaying(self, journal: Journal, agent: RawAgent[Any]) -> Iterator[None]:
        self.providers = found = [p for p in _undeclared(journal, agent) if can_wait(agent, p)]
        _delayed[journal] = self
        with ExitStack() as stack:
            for provider in found:
                stack.enter_context(wrapping(provider, "before_run", _before_run))
                stack.enter_context(wrapping(provider, "after_run", _after_run))
            yield

    async def save(self) -> None:
        while self.waiting:
            provider, after_run, arguments = self.waiting.pop(0)
            state = arguments["session"].state.setdefault(provider.source_id, {})  # if restored
            await after_run(**arguments | {"state": state})


_delayed: WeakKeyDictionary[Journal, DelayedSaves] = WeakKeyDictionary()


def _undeclared(here: Journal, agent: RawAgent[Any]) -> list[ContextProvider]:
    found = lasting_memories(agent)
    return [p for p in found if declaration(here.recorder, p.source_id, "nodes") != "repeat"]


async def _before_run(provider: ContextProvider, before_run: Hook, **arguments: Any) -> None:
    here = current()
    if here is not None and (saves := _delayed.get(here)) and saves.waiting:
        # Middleware runs the agent again, and it must find what it has just said.
        here.recorder.unsound = obstacle(provider)
        if here.recorder.number:
            here.recorder.ended = here.recorder.unsound
            raise AttemptEnded(here.recorder.ended)
        saves.providers = ()
        await saves.save()
    await before_run(**arguments)


async def _after_run(provider: ContextProvider, after_run: Hook, **arguments: Any) -> None:
    here = current()
    if here is not None and (saves := _delayed.get(here)) and provider in saves.providers:
        saves.waiting.append((provider, after_run, arguments))
    else:
        await after_run(**arguments)
