"""The middleware on tools: a step for each result, and no call that the ledger forbids."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from itertools import takewhile
from typing import Any, NamedTuple

from agent_framework import (
    FunctionInvocationContext,
    FunctionMiddleware,
    FunctionTool,
    MiddlewareFailure,
    RawAgent,
)

from riskwake.adapter import Journal
from riskwake.replay.hiding import hidden_in, masked
from riskwake.replay.tool_call import Nature, declaration
from riskwake_agent_framework.messages import words
from riskwake_agent_framework.parts import Reached, is_frameworks, reached_by_tool
from riskwake_agent_framework.sessions import Change, SavedSession, sessions_of

Watching = Callable[[Iterable[RawAgent[Any]]], AbstractContextManager[None]]


class _Outcome(NamedTuple):
    result: Any = None
    error: Exception | None = None
    """The model is told of it and goes on, so a re-run that keeps the call must raise it too."""
    own_session: Change | None = None
    other_sessions: Sequence[Change] = ()


def nature_of(tool: FunctionTool, reached: Reached) -> Nature | None:
    """An agent that is offered as a tool does nothing but through its own, which are guarded."""
    function: Any = tool.func
    is_agent = ".as_tool." in getattr(function, "__qualname__", "") and is_frameworks(function)
    return "harmless" if is_agent and reached.agents and not reached.acts_unseen else None


class ToolCalls(FunctionMiddleware):
    """One for each run of an agent."""

    def __init__(self, turn: Journal, watching: Watching) -> None:
        self._turn, self._watching = turn, watching

    async def process(
        self, context: FunctionInvocationContext, call_next: Callable[[], Awaitable[None]]
    ) -> None:
        tool, reached = context.function, Reached([], acts_unseen=True)
        shown, secret = context.arguments, set[str]()
        with self._turn.recorder.observing():
            reached, secret = reached_by_tool(tool), hidden_in([tool.input_model])
            shown = masked(context.arguments, secret)
        nature, sessions = nature_of(tool, reached), sessions_of(self._turn.recorder)
        given = {key: value for key, value in context.kwargs.items() if key != "session"}
        with self._turn.tool(
            tool.name,
            shown,
            call_id=context.metadata.get("call_id"),
            parallel=True,
            nature=nature,
            hidden=(given, context.arguments if secret else None),
        ) as use:
            if nature and sessions:
                sessions.throwaway.add(use)
            if use.answered:
                _repeat(use, context)
            else:
                if reached.acts_unseen and declaration(use.recorder, tool.name) == "repeat":
                    with use.recorder.observing():
                        use.guard(f"unwatched_agent:{tool.name}", None)
                with self._watching(reached.agents):
                    use.result = await _perform(use, context, call_next)
        context.result = use.result.result
        if use.result.error is not None:
            raise use.result.error


async def _perform(
    use: Journal, context: FunctionInvocationContext, call_next: Callable[[], Awaitable[None]]
) -> _Outcome:
    tool, sessions, saved, error = context.function, sessions_of(use.recorder), None, None
    calls_before = tool.invocation_count
    if sessions and context.session:
        with use.recorder.observing():
            saved = SavedSession(context.session)
    try:
        await call_next()
    except MiddlewareFailure:  # the one error that ends the run
        raise
    except Exception as failure:
        context.result, error = None, failure
    with use.recorder.observing():
        if error is None:
            use.tells(words(context.result))
        else:
            use.tells(str(error), type(error).__name__.lstrip("_"))
            if type(tool) is FunctionTool and tool.invocation_count == calls_before:
                use.rejects()
        change = saved.change() if saved else None
        if change and not change.is_empty:
            _tie_to_siblings(use)
        return _Outcome(context.result, error, change, sessions.changes_in(use) if sessions else ())
    return _Outcome(context.result, error)


def _tie_to_siblings(use: Journal) -> None:
    """Calls that run side by side see each other's changes, so they are kept or redone together."""
    assert use.parent is not None
    for sibling in takewhile(lambda frame: frame.parallel, reversed(use.parent.frame.children)):
        use.frame.steps |= sibling.steps


def _repeat(use: Journal, context: FunctionInvocationContext) -> None:
    outcome: _Outcome = use.result
    if outcome.own_session and context.session:
        outcome.own_session.apply(context.session)
    if sessions := sessions_of(use.recorder):
        sessions.repeat(outcome.other_sessions)
