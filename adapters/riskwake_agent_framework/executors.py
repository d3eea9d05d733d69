"""A workflow's executors while they run: their edges, their steps, and what a rollback keeps.

A kept agent runs again, and its model and tool calls are answered from the journal. Any other kept
executor does not run: what it sent, wrote and left as its state is put back.
"""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from inspect import isawaitable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from agent_framework import (
    AgentExecutor,
    AgentExecutorRequest,
    AgentResponseUpdate,
    Executor,
    FunctionExecutor,
    InProcRunnerContext,
    Message,
    Workflow,
    WorkflowExecutor,
    WorkflowMessage,
)

from riskwake.adapter import Journal, Snapshot
from riskwake.replay.copies import Copy
from riskwake_agent_framework.hooks import watching
from riskwake_agent_framework.messages import without_ids, words
from riskwake_agent_framework.parts import held, is_frameworks, reached_by, workflows_in
from riskwake_agent_framework.sessions import sessions_of
from riskwake_agent_framework.wrapping import current, wrapping

_FINISHED = "finished"
_MAX_PARENTS = 32
_WRITES = ("send_message", "add_event", "add_request_info_event", "set", "delete")


@dataclass
class _Progress:
    """Of one run of a workflow."""

    superstep: int = 0
    begun: set[str] = field(default_factory=set)
    tails: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """By executor, the steps that what it knows rests on."""
    sent: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The same when the last superstep ended, whose messages this one delivers."""
    states: dict[str, Snapshot[Any]] = field(default_factory=dict)

    def after_hearing(self, agent: str, steps: Sequence[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.tails.get(agent, ()), *steps]))[-_MAX_PARENTS:]


class _Recording(NamedTuple):
    writes: Copy[Any]
    """The calls of the runner and the shared state, and the changes to sessions."""
    state: Snapshot[Any]


_progress: WeakKeyDictionary[Journal, _Progress] = WeakKeyDictionary()


def runner_of(workflow: Workflow) -> InProcRunnerContext | None:
    return next(iter(held(workflow, InProcRunnerContext).values()), None)


def makes_steps(executor: Executor) -> bool:
    """The framework's own executors only pass messages on."""
    return not is_frameworks(type(executor)) or isinstance(executor, FunctionExecutor)


@contextmanager
def watching_executors(workflow: Workflow) -> Iterator[None]:
    with ExitStack() as stack:
        for each in workflows_in(workflow):
            stack.enter_context(wrapping(runner_of(each), "drain_messages", _begin_superstep))
            for executor in each.get_executors_list():
                inner = isinstance(executor, WorkflowExecutor)
                agents, unseen = ([], False) if inner else reached_by(executor)
                stack.enter_context(watching(agents))
                stack.enter_context(wrapping(executor, "execute", partial(_execute, unseen)))
        yield


def record_error(here: Journal, agent: str, error: Exception) -> None:
    """An error makes one step, however many frames it unwinds."""
    with here.recorder.observing():
        kind, latest = type(error).__name__, here.recorder.steps[-_MAX_PARENTS:]
        if not any(step.error == kind and step.id in here.frame.steps for step in latest):
            here.record(agent, str(error), error=kind)


async def _begin_superstep(runner: object, drain: Callable[[], Awaitable[Any]]) -> Any:
    if (parent := current()) is not None:
        if parent.expected and parent.expected[0].kind != "superstep":
            parent.require_kept_calls()
        progress = _progress.setdefault(parent, _Progress())
        progress.superstep += 1
        progress.begun, progress.sent = set(), dict(progress.tails)
        if parent.recorder.recovers:  # the frames between two of these run side by side
            with parent.enter("superstep", progress.superstep) as boundary:
                boundary.close(_FINISHED)
    return await drain()


async def _execute(
    acts_unseen: bool,
    executor: Executor,
    execute: Callable[..., Awaitable[None]],
    message: Any,
    sources: Sequence[str],
    state: Any,
    runner: Any,
    **tracing: Any,
) -> None:
    run = partial(execute, message, sources, **tracing)
    if (parent := current()) is None or (progress := _progress.get(parent)) is None:
        await run(state, runner)
        return
    data = message.data if isinstance(message, WorkflowMessage) else message
    is_agent, key = isinstance(executor, AgentExecutor), executor.id
    heard = [step for source in sources for step in progress.sent.get(source, parent.heads)]
    if is_agent and isinstance(data, AgentExecutorRequest) and not data.should_respond:
        await run(state, runner)  # it only takes note, in a re-run too
        progress.tails[key] = progress.after_hearing(key, heard)
        return
    runs_again = isinstance(executor, AgentExecutor | WorkflowExecutor) and not (
        acts_unseen or parent.recorder.guards(key)
    )
    name, is_first = (key, progress.superstep), key not in progress.begun
    progress.begun.add(key)
    _reopen(parent, name)
    with parent.enter("turn", name, parallel=is_first, resumable=runs_again) as here:
        here.agent = key
        here.begin_from(progress.after_hearing(key, heard) if is_agent else heard[-_MAX_PARENTS:])
        try:
            with here.speaking():
                if runs_again:
                    await run(state, runner)
                    _finish(here)
                else:
                    await _Node(here, executor, progress, state, runner, acts_unseen).run(run, data)
        except Exception as error:
            record_error(here, key, error)
            raise
        progress.tails[key] = here.tails


def _reopen(parent: Journal, name: object) -> None:
    """Lets a kept frame that is to run again ask for its children. Its record is shared."""
    kept = next((frame for frame in parent.expected if frame.name == name), None)
    if kept is not None and kept.recording == _FINISHED:
        again = kept.reopened(set())
        for frames in (parent.expected, parent.frame.children):
            frames[frames.index(kept)] = again


def _finish(here: Journal) -> None:
    here.require_kept_calls()
    if all(child.recording is not None for child in here.frame.children):
        here.close(_FINISHED)


@dataclass
class _Node:
    """An executor whose work is kept or done again as a whole."""

    here: Journal
    executor: Executor
    progress: _Progress
    state: Any
    runner: Any
    acts_unseen: bool

    async def run(self, execute: Callable[[Any, Any], Awaitable[None]], data: Any) -> None:
        here, recorder, key = self.here, self.here.recorder, self.executor.id
        if here.replays:
            here.tails = here.frame.tails
            await self._repeat(here.frame.recording)
            return
        step_id, guard = recorder.new_id(), None
        if recorder.guards(key):
            guard = here.guard(key, words(data), group="nodes", hidden=data, normalise=without_ids)
            step_id = guard.step_id
        elif self.acts_unseen:
            here.own(step_id)
            recorder.witness(key, key, step_id)
        writes: list[tuple[str, tuple[Any, ...]]] = []
        try:
            if guard and guard.answered:
                writes = await self._repeat(guard.receipt)
            else:
                state = _Noting(self.state, writes) if recorder.recovers else self.state
                await execute(state, _Noting(self.runner, writes))
        except Exception as error:
            if guard or self.acts_unseen:
                with recorder.observing():
                    here.record(key, str(error), id=step_id, error=type(error).__name__)
            raise
        with recorder.observing():
            needs_step = guard is not None or self.acts_unseen
            said = _said(writes) if needs_step or makes_steps(self.executor) else None
            if needs_step or (said is not None and self._is_news(said)):
                here.record(key, said, id=step_id)
            if recorder.recovers and (recording := await self._record(writes)).writes.faithful:
                here.close(recording)
                if guard:
                    guard.succeeded(said, recording, copy=False)

    def _is_news(self, said: Any) -> bool:
        """As opposed to the reply of an agent that it ran."""
        latest = self.here.recorder.steps[-_MAX_PARENTS:]
        return not any(s.id in self.here.frame.steps and s.content == said for s in latest)

    async def _record(self, writes: Any) -> _Recording:
        sessions, states = sessions_of(self.here.recorder), self.progress.states
        state = await self.executor.on_checkpoint_save()
        saved = Snapshot(state, states.get(self.executor.id), immutable=(Message,))
        states[self.executor.id] = saved
        return _Recording(Copy((writes, sessions.changes_in(self.here) if sessions else ())), saved)

    async def _repeat(self, recording: _Recording) -> Any:
        writes, changes = recording.writes.restore()
        await self.executor.on_checkpoint_restore(recording.state.restore())
        if sessions := sessions_of(self.here.recorder):
            sessions.repeat(changes)
        for method, arguments in writes:
            target = self.state if method in ("set", "delete") else self.runner
            if isawaitable(written := getattr(target, method)(*arguments)):
                await written
        return writes


class _Noting:
    """Stands for the runner or the shared state, and notes what an executor writes to it."""

    def __init__(self, target: Any, writes: list[tuple[str, tuple[Any, ...]]]) -> None:
        self._target, self._writes = target, writes

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._target, name)
        return partial(self._write, name, found) if name in _WRITES else found

    def _write(self, name: str, method: Callable[..., Any], *given: Any, **named: Any) -> Any:
        result, arguments = method(*given, **named), (*given, *named.values())
        # The state takes a copy, and so does not see what the executor does to its own.
        self._writes.append((name, deepcopy(arguments) if name == "set" else arguments))
        return result


def _said(writes: Sequence[tuple[str, tuple[Any, ...]]]) -> Any:
    """The messages and outputs, each once."""
    given = [
        arguments[0].data
        for method, arguments in writes
        if method in ("send_message", "add_request_info_event")
        or (method == "add_event" and arguments[0].type in ("output", "intermediate"))
    ]
    whole = [words(data) for data in given if not isinstance(data, AgentResponseUpdate)]
    if not whole:
        return "".join(update.text for update in given)
    said = list({each if isinstance(each, str) else id(each): each for each in whole}.values())
    return said[0] if len(said) == 1 else words(said)
