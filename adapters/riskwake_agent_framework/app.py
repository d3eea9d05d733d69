"""The watched app: another face on the same agent or workflow, whose calls are runs."""

import asyncio
import functools
import weakref
from collections.abc import AsyncGenerator, Callable
from contextlib import AbstractContextManager, AsyncExitStack, aclosing
from dataclasses import dataclass
from typing import Any

import anyio
from agent_framework import ResponseStream, Workflow, WorkflowAgent, WorkflowException

from riskwake.adapter import InputError, Journal, Watcher
from riskwake.recover.calling import Awaiting, Caller
from riskwake.replay.late import MOVED_ON, LateRepair
from riskwake.replay.views import view_of
from riskwake_agent_framework.agents import AgentExecution
from riskwake_agent_framework.execution import Invocation
from riskwake_agent_framework.executors import runner_of, watching_executors
from riskwake_agent_framework.hooks import watching
from riskwake_agent_framework.parts import takes_middleware, workflows_in
from riskwake_agent_framework.sessions import sessions_of
from riskwake_agent_framework.workflows import BUSY, WorkflowExecution

_running: "weakref.WeakKeyDictionary[Any, tuple[weakref.ref[Any], asyncio.Event]]"
_running = weakref.WeakKeyDictionary()
"""By runner, which all watches of a workflow share: its latest stream, and the event of its end."""


@dataclass
class _Watch:
    watcher: Watcher
    base: Any

    def __deepcopy__(self, memo: object) -> "_Watch":
        return self


def why_unwatchable(app: Any) -> str | None:
    if isinstance(app, WorkflowAgent):
        return "watch the workflow, and call as_agent() on the result"
    if isinstance(app, Workflow):
        return None if all(map(runner_of, workflows_in(app))) else "it does not run in this process"
    return None if takes_middleware(app) else "it has no chat client that takes middleware"


def watched(app: Any, watcher: Watcher) -> Any:
    if reason := why_unwatchable(app):
        raise InputError(f"cannot watch this {type(app).__name__}: {reason}")
    return view_of(app, _methods, functools.partial(_Watch, watcher))


def _methods(base: Any) -> dict[str, Any]:
    first = "message" if issubclass(base, Workflow) else "messages"

    @functools.wraps(base.run, updated=())
    def run(self: Any, input: Any = None, /, **options: Any) -> Any:
        input = options.pop(first, input)
        own_run = functools.partial(base.run, self)
        of = Invocation(app=self, run=own_run, input=input, options=options)
        stream: ResponseStream[Any, Any] = ResponseStream(
            _drive(self._riskwake_watch, of, lambda: handle), finalizer=lambda _: of.output
        )
        handle = weakref.ref(stream)
        return stream if of.streams else stream.get_final_response()

    return {"run": run}


async def _drive(
    watch: _Watch, of: Invocation, stream: Callable[[], "weakref.ref[Any]"]
) -> AsyncGenerator[Any, None]:
    watcher, execution, is_workflow = watch.watcher, None, isinstance(of.app, Workflow)
    async with AsyncExitStack() as stack:
        if (host := Journal.joined_by(watcher.settings)) is not None:
            with host.recorder.observing():
                stack.enter_context(_joining(host, of))
        else:
            if is_workflow:
                await _reserve(of.app, stream(), stack)
            await watcher.ready()
            stack.push_async_callback(_conclude, of)
            with watcher.contained():
                kind = WorkflowExecution if is_workflow else AgentExecution
                execution = await kind.open(watcher, of)
        chunks = _plain(of) if execution is None else of.call.astream(execution)
        async for chunk in await stack.enter_async_context(aclosing(chunks)):
            yield chunk


async def repair(app: Any, late: LateRepair, options: dict[str, Any], caller: Caller) -> Any:
    if not isinstance(caller, Awaiting) or options.get("stream"):
        raise InputError("Agent Framework takes `await riskwake.arepair(...)`, with no stream")
    watch: _Watch = app._riskwake_watch
    own_run = functools.partial(watch.base.run, app)
    given = Invocation(app=app, run=own_run, input=None, options=options)
    async with AsyncExitStack() as stack:
        if isinstance(app, Workflow):
            try:
                await _reserve(app, weakref.ref(late), stack)
            except WorkflowException:
                late.refuse(MOVED_ON)
        kind = WorkflowExecution if isinstance(app, Workflow) else AgentExecution
        execution = kind.reopen(given, late)
        of = execution.of
        stack.push_async_callback(_conclude, of)
        of.sessions.hold(of.sessions.at_start)
        of.call = await late.begin(of.options.get("responses") or of.input, caller)
        async for _ in await stack.enter_async_context(aclosing(of.call.astream(execution))):
            pass
    return of.output


async def _conclude(of: Invocation) -> None:
    of.sessions.release()
    if of.latest is not None:
        with anyio.CancelScope(shield=True):
            await of.latest.conclude()


async def _plain(of: Invocation) -> AsyncGenerator[Any, None]:
    result = of.run(of.input, **of.options)
    if not of.streams:
        of.output = await result
        return
    async with result:
        async for chunk in result:
            yield chunk
        of.output = await result.get_final_response()


async def _reserve(workflow: Workflow, stream: "weakref.ref[Any]", stack: AsyncExitStack) -> None:
    """Between executions a workflow is idle, but not free for another call."""
    runner = runner_of(workflow)
    while (latest := _running.get(runner)) and not latest[1].is_set():
        if latest[0]() is not None:
            raise WorkflowException(BUSY)
        await latest[1].wait()  # its consumer has dropped it, and the loop is closing it
    _running[runner] = stream, (ended := asyncio.Event())
    stack.callback(ended.set)


def _joining(host: Journal, of: Invocation) -> AbstractContextManager[None]:
    """A watched app inside another's run is part of it, and its rollback must reach both."""
    recorder = host.recorder
    if isinstance(of.app, Workflow):
        if not host.frame.resumable or sessions_of(recorder) is None:
            recorder.unsound = "a workflow was run by hand inside it, and its state is not restored"
        return watching_executors(of.app)
    if of.options.get("session") is not None and sessions_of(recorder) is None:
        recorder.unsound = "an agent was given a session, which this framework cannot restore"
    return watching([of.app])
