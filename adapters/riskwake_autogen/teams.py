"""The hooks on a team: its run, its manager's choices, and its termination conditions."""

import asyncio
import functools
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from autogen_agentchat.base import TaskResult
from autogen_core.models import CreateResult

from riskwake_autogen import internals
from riskwake_autogen.intercept import Invoked, bound
from riskwake_autogen.messages import signals_of, without_logprobs
from riskwake_autogen.scope import Scope
from riskwake_autogen.state import Part
from riskwake_autogen.streams import holding_back, is_token


@dataclass
class Meeting:
    """One run of one team."""

    scope: Scope
    handlers: set[asyncio.Task[Any]] = field(default_factory=set)
    failed: bool = False
    """After the first error, the runtime's shutdown makes more."""
    heard: tuple[str, ...] = ()
    """The orchestrator's last step, and those since."""
    deliberation: list[tuple[Scope, CreateResult]] = field(default_factory=list)
    """The orchestrator's model calls towards its next message."""


meetings: dict[internals.Address, Meeting] = {}
"""A runtime that the app started itself inherits no context from the call."""


def on_run(scope: Scope, invoked: Invoked) -> Any:
    # The team is not at rest until its stream ends.
    return invoked() if scope.outlived else holding_back(TaskResult, _run(scope, invoked))


async def _run(scope: Scope, invoked: Invoked) -> AsyncGenerator[Any, None]:
    team = invoked.owner
    if internals.is_running(team):
        await anext(invoked())  # AutoGen's own refusal
    with scope.enter("team", team.name, parallel=scope.kind == "team", resumable=True) as here:
        if here.replays:
            for item in await here.replay():
                yield item
            return
        here.subject, here.agent = team, internals.manager_name(team)
        await here.touch(team)
        outputs = []
        async with aclosing(_meet(here, invoked)) as items:
            async for item in items:
                if not is_token(item):
                    outputs.append(item)
                yield item
        origins = (here.attempt.origins.get(getattr(m, "id", "")) for m in reversed(outputs))
        here.tails = next(filter(None, origins), here.heads)
        await here.finish(outputs)


async def _meet(here: Scope, invoked: Invoked) -> AsyncGenerator[Any, None]:
    address = internals.address(here.subject)
    meeting = meetings[address] = Meeting(here, heard=here.heads)
    internals.forget_errors(here.subject)
    try:
        async with aclosing(here.iterate(invoked.stream())) as items:
            async for item in items:
                yield item
    except Exception:
        await _settle(meeting)
        if here.recorder.ended is None:
            raise
    else:
        await _settle(meeting)
    finally:
        if meetings.get(address) is meeting:
            del meetings[address]
        internals.forget_errors(here.subject)
    here.attempt.raise_if_ended()


async def _settle(meeting: Meeting) -> None:
    """When an agent raises, AutoGen leaves its parallel siblings running."""
    here, attempt = meeting.scope, meeting.scope.attempt
    here.release_children()
    if attempt.people_asked:
        here.recorder.unsound = "a person had been asked, and had not answered"
    elif meeting.failed and internals.stops_for_good(here.subject):
        here.recorder.unsound = "the team's runtime stops at an error, and is the app's to start"
    elif here.recorder.recovers or here.recorder.ended:
        with here.recorder.observing():
            await internals.settle(here.subject, meeting.handlers)


def handling(handle: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    @functools.wraps(handle)
    async def hooked(handler: Any, message: Any, ctx: Any) -> Any:
        address = internals.team_address(handler)
        if (meeting := meetings.get(address)) is None or (task := asyncio.current_task()) is None:
            return await bound(handle, handler)(message, ctx)
        here = meeting.scope
        internals.forget_speakers(handler, message)
        meeting.handlers.add(task)
        try:
            return await here.run(bound(handle, handler), message, ctx)
        except Exception as error:
            if internals.is_manager(handler) and not meeting.failed:
                _record_failure(here, error)
            meeting.failed = True
            raise
        except BaseException as error:
            if not here.attempt.ended_by(error):
                raise
            # The runtime would swallow it, and leave the team's stream waiting for ever.
            if meetings.get(address) is meeting:
                internals.stop(here.subject)
        finally:
            meeting.handlers.discard(task)

    return hooked


def _record_failure(scope: Scope, error: Exception) -> None:
    with scope.recorder.observing(), scope.enter("note", "failure") as here:
        here.begin_from(step.id for step in scope.recorder.steps[-1:])
        if scope.attempt.is_news(error):
            here.record(here.agent, str(error), error=type(error).__name__)


async def on_selection(scope: Scope, invoked: Invoked) -> Any:
    """Kept choices stand, the one of the suspect among them: a selector might choose another."""
    if scope.kind != "team":
        return await invoked()
    with scope.enter("selection") as here:
        if here.replays:
            return (await here.replay())[0]
        speakers = await here.run(invoked)
        await here.finish([speakers], [Part(scope.subject, "manager")])
        return speakers


async def on_condition(scope: Scope, invoked: Invoked) -> Any:
    if scope.kind != "team":
        return await on_own_method(scope, invoked)
    with scope.enter("condition") as here:
        if here.replays:
            return (await here.replay())[0]
        if (stop := await here.run(on_own_method, here, invoked)) is None:
            await here.finish([None], [Part(scope.subject, "conditions")])
        return stop


async def on_own_method(scope: Scope, invoked: Invoked) -> Any:
    return await scope.changing(invoked.owner, invoked)


def on_switch_reset(scope: Scope, invoked: Invoked) -> Any:
    """However a team ends, it resets its conditions, and so forgets that the user stopped it."""
    scope.attempt.stopped_from_outside |= internals.is_set(invoked.owner)
    return invoked()


async def on_thread_update(scope: Scope, invoked: Invoked) -> None:
    """MagenticOne's orchestrator speaks too: each of its messages is a step."""
    await invoked()
    if scope.kind != "team" or not (meeting := meetings.get(internals.address(scope.subject))):
        return
    origins = scope.attempt.origins
    with scope.recorder.observing():
        for message in invoked.argument(0, "messages"):
            if message.id not in origins:
                meeting.heard = origins[message.id] = await _announce(meeting, message)
            else:
                meeting.heard += origins[message.id]


async def _announce(meeting: Meeting, message: Any) -> tuple[str, ...]:
    with meeting.scope.enter("note", "message") as here:
        if here.replays:
            await here.replay()
            return here.tails
        here.begin_from(meeting.heard)
        calls, meeting.deliberation = meeting.deliberation, []
        step = here.record(
            here.agent,
            message.to_text(),
            signals=signals_of(calls[-1][1]) if calls else None,
            input_tokens=sum(reply.usage.prompt_tokens for _, reply in calls),
            output_tokens=sum(reply.usage.completion_tokens for _, reply in calls),
            started_ns=(calls[0][0] if calls else here).started_ns,
        )
        for call, reply in calls:
            call.own(step.id)
            await call.finish([without_logprobs(reply)])
        await here.finish(())
        return here.tails
