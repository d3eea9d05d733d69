"""Puts riskwake's middleware into agents while a watched call runs, and takes it out again."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from agent_framework import (
    AgentSession,
    ContextProvider,
    FunctionInvocationLayer,
    RawAgent,
    SessionContext,
)

from riskwake.adapter import speaker
from riskwake.replay.journal import Journal
from riskwake.replay.tool_call import declaration
from riskwake_agent_framework.models import ModelCalls
from riskwake_agent_framework.parts import lasting_memories, name_of
from riskwake_agent_framework.sessions import sessions_of
from riskwake_agent_framework.tools import ToolCalls

_lock = threading.Lock()
_users: Counter[tuple[int, str]] = Counter()


def current() -> Journal | None:
    """Work that outlives its call is left alone, unless its attempt was cut short."""
    here = speaker.get()
    if isinstance(here, Journal) and (here.recorder.active or here.recorder.ended):
        return here
    return None


def memory_obstacle(source_id: str) -> str:
    return (
        f"the context provider {source_id} may save a reply where no rollback reaches. If it "
        f'saves only to the session, add Recovery(nodes={{"{source_id}": "repeat"}})'
    )


class _Provider(ContextProvider):
    """A provider's middleware runs inside all other, and inside the saving of each call's history.

    So it sees the prompt as the app's filters left it, and a replayed reply is saved like any.
    """

    async def before_run(
        self, *, agent: Any, session: AgentSession, context: SessionContext, state: dict[str, Any]
    ) -> None:
        session.state.pop(self.source_id, None)
        if (here := current()) is None:
            return
        with here.recorder.observing():
            context.extend_middleware(self.source_id, ModelCalls(here, name_of(agent)))
            if isinstance(agent.client, FunctionInvocationLayer):
                context.extend_middleware(self.source_id, ToolCalls(here, watching))
            if here.recorder.recovers:
                _note_state(here, agent, session)

    async def after_run(self, *, session: AgentSession, **_: Any) -> None:
        session.state.pop(self.source_id, None)


def _note_state(here: Journal, agent: RawAgent[Any], session: AgentSession) -> None:
    recorder = here.recorder
    if sessions := sessions_of(recorder):
        sessions.add(session, here)
    for source_id in lasting_memories(agent):
        if source_id != _PROVIDER.source_id and not declaration(recorder, source_id, "nodes"):
            recorder.unsound = memory_obstacle(source_id)


_PROVIDER = _Provider("riskwake")


@contextmanager
def watching(agents: Iterable[RawAgent[Any]]) -> Iterator[None]:
    with ExitStack() as stack:
        for agent in agents:
            stack.enter_context(_while_used(agent, "", partial(_set_provider, agent)))
        yield


def _set_provider(agent: RawAgent[Any], present: bool) -> None:
    # A new list, since a run in progress may be going through the old one.
    others = [provider for provider in agent.context_providers if provider is not _PROVIDER]
    agent.context_providers = [*others, _PROVIDER] if present else others


@contextmanager
def wrapping(owner: Any, method: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """For what has no middleware. `wrapper` gets the object, its method and the arguments."""

    def put(present: bool) -> None:
        if present:
            setattr(owner, method, partial(wrapper, owner, getattr(owner, method)))
        else:
            delattr(owner, method)

    with _while_used(owner, method, put):
        yield


@contextmanager
def _while_used(owner: object, what: str, put: Callable[[bool], None]) -> Iterator[None]:
    key = id(owner), what
    with _lock:
        if not _users[key]:
            put(True)
        _users[key] += 1
    try:
        yield
    finally:
        with _lock:
            _users[key] -= 1
            if not _users[key]:
                del _users[key]
                put(False)
