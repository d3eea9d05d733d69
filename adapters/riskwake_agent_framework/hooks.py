"""Puts riskwake's middleware into agents while a watched call runs, and takes it out again."""

from collections.abc import Iterable, Iterator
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

from riskwake_agent_framework.memories import OUR_SOURCE_ID, check_memories
from riskwake_agent_framework.models import ModelCalls
from riskwake_agent_framework.parts import name_of
from riskwake_agent_framework.sessions import sessions_of
from riskwake_agent_framework.tools import ToolCalls
from riskwake_agent_framework.wrapping import current, while_used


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
            if sessions := sessions_of(here.recorder):
                sessions.add(session, here)
            if here.recorder.recovers:
                check_memories(here, agent)

    async def after_run(self, *, session: AgentSession, **_: Any) -> None:
        session.state.pop(self.source_id, None)


_PROVIDER = _Provider(OUR_SOURCE_ID)


@contextmanager
def watching(agents: Iterable[RawAgent[Any]]) -> Iterator[None]:
    with ExitStack() as stack:
        for agent in agents:
            stack.enter_context(while_used(agent, "", partial(_set_provider, agent)))
        yield


def _set_provider(agent: RawAgent[Any], present: bool) -> None:
    # A new list, since a run in progress may be going through the old one.
    others = [each for each in agent.context_providers if not isinstance(each, _Provider)]
    agent.context_providers = [*others, _PROVIDER] if present else others
