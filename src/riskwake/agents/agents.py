"""The way in for agents written without a framework."""

import dataclasses
import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from riskwake.agents.execution import Ending, OwnExecution, Program
from riskwake.agents.run import AgentRun
from riskwake.model.errors import InputError
from riskwake.monitor.adapters import Examination
from riskwake.monitor.live.call import Call
from riskwake.monitor.live.watcher import Watcher
from riskwake.monitor.settings import Settings
from riskwake.replay.copies import is_used_up_by_reading
from riskwake.review.reviewer import Reviewer
from riskwake.util.arguments import require

Task = TypeVar("Task")
Result = TypeVar("Result")
State = TypeVar("State")


class Agents:
    """Stands for your own code: `agents = riskwake.watch(riskwake.Agents(), app=...)`."""

    _watcher: Watcher | None = None
    _settings: Settings | None = None
    """As the user gave them. The watcher's have a check that also heeds `run.outcome`."""

    @contextmanager
    def open(self, task: object = None) -> Iterator[AgentRun]:
        """A run that lasts as long as the block, in sync or async code. It is only observed."""
        call, program = self._begin(task, function=None)
        stream = call.stream(OwnExecution(program))
        run = next(stream)
        try:
            yield run
        except BaseException as error:
            program.block_raised = error
        next(stream, None)

    def run(
        self,
        function: Callable[[AgentRun, Task], Result],
        task: Task,
        /,
        *,
        save: Callable[[], State] | None = None,
        restore: Callable[[State], object] | None = None,
    ) -> Result:
        """Returns `function(run, task)`.

        A rollback passes `restore` a copy of what `save` returned at a `run.checkpoint()`, or at
        the start, and calls the function again. It must carry on from that state.
        """
        require(
            not inspect.iscoroutinefunction(function),
            "the function is async: use `await agents.arun(...)`",
        )
        call, program = self._prepare(function, task, save, restore)
        list(call.stream(OwnExecution(program)))
        return cast(Result, program.result)

    async def arun(
        self,
        function: Callable[[AgentRun, Task], Awaitable[Result]],
        task: Task,
        /,
        *,
        save: Callable[[], State] | None = None,
        restore: Callable[[State], object] | None = None,
    ) -> Result:
        """As `run`, for an async function."""
        if self._watcher is not None:
            await self._watcher.ready()
        call, program = self._prepare(function, task, save, restore)
        program.is_async = True
        async for _ in call.astream(OwnExecution(program)):
            pass
        return cast(Result, program.result)

    def _prepare(
        self,
        function: Callable[[AgentRun, Any], Any],
        task: Any,
        save: Callable[[], Any] | None,
        restore: Callable[[Any], object] | None,
    ) -> tuple[Call, Program]:
        require(callable(function), "the first argument must be a function of a run and a task")
        require(
            (save is None and restore is None)
            or all(callable(f) and not inspect.iscoroutinefunction(f) for f in (save, restore)),
            "save and restore go together, and must be plain functions, not async ones",
        )
        call, program = self._begin(
            task, function=lambda run: function(run, task), save=save, restore=restore
        )
        if self._settings and self._settings.recover:
            with Watcher.contained():
                program.spends_task = is_used_up_by_reading(task)
        return call, program

    def _begin(self, task: object, **parts: Any) -> tuple[Call, Program]:
        if self._watcher is None or self._settings is None:
            raise InputError("watch it first: agents = riskwake.watch(riskwake.Agents())")
        call = self._watcher.open(task, task=task)
        return call, Program(run_id=call.run_id, judged=self._settings.check is not None, **parts)


class AgentsAdapter:
    def accepts(self, target: object) -> bool:
        return isinstance(target, Agents)

    def watch(self, target: Any, watcher: Watcher) -> Any:
        settings = watcher.settings
        require(
            not (settings.signals or settings.candidates),
            "your own code calls its models, so riskwake cannot ask for signals or candidates; "
            "pass logprobs= or confidence= to run.step",
        )
        require(
            not (settings.recover and (settings.recover.replay or settings.recover.nodes)),
            "replay= and nodes= need a framework; call what has effects through run.tool",
        )

        def judge(input: Any, ending: Ending) -> Any:
            # A reviewer reads the steps, and so needs no result.
            checkable = ending.returned or isinstance(settings.check, Reviewer)
            if ending.verdict is None and checkable and settings.check is not None:
                return settings.check(input, ending.value)
            return ending.verdict

        watcher.settings = dataclasses.replace(settings, check=judge)
        watched = Agents()
        watched._watcher, watched._settings = watcher, settings
        return watched

    def examine(self, target: Any) -> Examination:
        settings = target._settings
        return Examination(
            framework="riskwake.Agents",
            tested=True,
            settings=settings,
            nodes=["what your code records"],
            tools=list(settings.recover.tools) if settings and settings.recover else [],
            notes=["Only Agents.run and arun roll back, and only when given save and restore."],
        )


adapter = AgentsAdapter()
