"""What code without a framework records its steps on."""

import inspect
import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, ParamSpec, TypeVar, cast

from riskwake.engine.broadcast import Broadcast
from riskwake.model.assessment import Assessment
from riskwake.model.errors import InputError
from riskwake.model.run import Barrier, Failed
from riskwake.model.step import Edge, Signals, Step
from riskwake.monitor.live.recorder import Recorder
from riskwake.replay.model_call import signals_from_logprobs
from riskwake.replay.snapshots import Snapshot
from riskwake.replay.tool_call import GuardedCall
from riskwake.replay.value_key import Thunk
from riskwake.util.arguments import is_name, require
from riskwake.util.plain import plain

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_covered: ContextVar[tuple[Recorder, ...]] = ContextVar("covered", default=())
"""The attempts in which this code is inside a `once` or `Undo` call."""


@dataclass
class Timeline:
    """What one execution did, in order."""

    step_ids: list[str] = field(default_factory=list)
    checkpoints: dict[int, Snapshot[Any]] = field(default_factory=dict)
    """By how many steps came before."""
    barriers: list[Barrier] = field(default_factory=list)
    verdict: bool | Failed | None = None
    recorded_error: BaseException | None = None
    prompted: str | None = None
    """The last agent whose correction was asked for. An exception counts as its step."""
    open: bool = True


class AgentRun:
    """One run of your own agents, from `Agents.open` or `Agents.run`. Threads may share it."""

    def __init__(
        self, run_id: str, recorder: Recorder, timeline: Timeline, save: Callable[[], Any] | None
    ) -> None:
        self._id, self._recorder, self._timeline, self._save = run_id, recorder, timeline, save
        self._lock = threading.RLock()
        self._tools_running = 0
        self._conversation = Broadcast()
        self._positions: dict[str, int] = {}
        for position, step in enumerate(recorder.steps):
            self._conversation.add(step.id, step.agent, step.kind)
            self._positions[step.id] = position

    @property
    def id(self) -> str:
        return self._id

    @property
    def steps(self) -> tuple[Assessment, ...]:
        """The scores so far. In a re-run they begin with those of the kept steps."""
        return tuple(self._scores())

    @property
    def risk(self) -> float:
        """That the run will fail, given the steps so far."""
        scores = self._scores()
        return scores[-1].run_risk if scores else 0.0

    def step(
        self,
        agent: str,
        content: object,
        *,
        parents: Iterable[Assessment] | None = None,
        logprobs: Sequence[float | Mapping[str, Any]] | None = None,
        confidence: float | None = None,
        tokens: int | None = None,
    ) -> Assessment:
        """Records what an agent said, and returns its scores.

        Args:
            parents: The steps that it built on. Default: those new to the agent, and its own last.
            logprobs: One for each token: numbers, or the `content` of OpenAI's `logprobs`.
            confidence: The agent's own estimate that it is right, from 0 to 1.
            tokens: How many the step used, for a `Budget`.
        """
        self._require_open()
        require(is_name(agent), f"agent must be a short name, not {agent!r}")
        require(tokens is None or (isinstance(tokens, int) and tokens >= 0), "tokens is a count")
        fields: dict[str, Any] = {"signals": _signals(logprobs, confidence)}
        if parents is not None:
            fields["edges"] = self._edges(parents)
        scores = self._record(agent, content, output_tokens=tokens, **fields)
        # Budgets wait for the next piece of work, since this step may have been the last.
        if self._recorder.ended or self._recorder.settings.on_alarm == "stop":
            self._recorder.proceed()
        return scores

    def user(self, content: object) -> Assessment:
        """Records what a person said or approved. No rollback passes it."""
        self._require_open()
        scores = self._record("user", content, kind="user")
        reason = "a person has spoken, and what came before stands"
        self._timeline.barriers.append(Barrier(step_id=scores.id, name="user", reason=reason))
        return scores

    def tool(
        self,
        name: str,
        function: Callable[Arguments, Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """Calls the function as `Recovery(tools=...)` allows, and records its result as a step.

        For an async function, await what this returns.
        """
        self._require_open()
        require(is_name(name) and callable(function), "tool takes a name, then a function")
        bound, started = _bound(function, args, kwargs), time.time_ns()
        guard = GuardedCall(
            self._recorder,
            name,
            {"args": args, **kwargs} if bound is None else bound,
            own=self._own,
            covered=self._recorder in _covered.get(),
            hidden=function if args or kwargs else Thunk(function),
            normalise=lambda value: value.id if isinstance(value, AgentRun) else value,
        )
        with self._lock:
            self._tools_running += 1

        def ended(result: Any, error: BaseException | None = None, *, awaited: bool) -> Any:
            with self._lock, self._recorder.observing():
                self._tools_running -= 1
                if error is None:
                    guard.succeeded(result, (result, awaited))
                else:
                    result, self._timeline.recorded_error = str(error), error
                fields = {"id": guard.step_id, "answers": guard.call, "started_ns": started}
                said, kind = "" if result is None else result, error and type(error).__name__
                self._record(name, said, kind="tool", error=kind, **fields)
            return result

        async def ended_later(pending: Awaitable[Any]) -> Any:
            try:
                with self._inside(guard):
                    result = await pending
                return ended(result, awaited=True)
            except BaseException as error:
                ended(None, error, awaited=True)
                raise

        if guard.answered:
            receipt, awaited = guard.receipt
            result = _ready(receipt) if awaited else receipt
        else:
            try:
                with self._inside(guard):
                    result = function(*args, **kwargs)
            except BaseException as error:
                if _never_entered(function, error):
                    guard.rejected()
                ended(None, error, awaited=False)
                raise
        later = inspect.isawaitable(result)
        return cast(Result, ended_later(result) if later else ended(result, awaited=False))

    def checkpoint(self) -> None:
        """Says that the state now holds every step so far, so a rollback may come back here."""
        self._require_open()
        with self._lock:
            quiet, checkpoints = not self._tools_running, self._timeline.checkpoints
            if quiet and self._save is not None:
                with self._recorder.observing():
                    previous = next(reversed(checkpoints.values()), None)
                    checkpoints[len(self._timeline.step_ids)] = Snapshot(
                        self._save(), previous, immutable=(Assessment,)
                    )
        self._recorder.proceed(quiet=quiet)

    def correction(self, agent: str) -> str | None:
        """In a re-run, the text to add to this agent's prompt, and not to its history."""
        self._require_open()
        self._recorder.proceed()
        self._timeline.prompted = agent
        return self._recorder.correction_for(agent)

    def outcome(self, verdict: bool | Failed) -> None:
        """Says how the run turned out, in place of the `check`."""
        self._require_open()
        require(
            verdict in (True, False) or isinstance(verdict, Failed),
            "an outcome is True, False or riskwake.Failed(reason)",
        )
        self._timeline.verdict = verdict

    def _own(self, step_id: str) -> None:
        with self._lock:
            self._timeline.step_ids.append(step_id)

    @contextmanager
    def _inside(self, guard: GuardedCall) -> Iterator[None]:
        before = _covered.get()
        if guard.covers:
            _covered.set((*before, self._recorder))
        try:
            yield
        finally:
            _covered.set(before)  # `reset` raises if a coroutine is closed from another context

    def _require_open(self) -> None:
        if not self._timeline.open:
            if self._recorder.ended:
                self._recorder.proceed()  # unwinds a straggler of a withdrawn attempt
            raise InputError("this run has ended; riskwake.feedback takes a later outcome")

    def _scores(self) -> Sequence[Assessment]:
        with self._recorder.observing():
            return self._recorder.assessments()
        return []

    def _edges(self, parents: Iterable[Assessment]) -> list[Edge]:
        listed = list(parents) if isinstance(parents, Iterable) else [parents]
        require(
            all(isinstance(p, Assessment) and p.id in self._positions for p in listed),
            "parents must be a list of this run's steps, as run.step returned them",
        )
        return [Edge(parent=parent) for parent in dict.fromkeys(p.id for p in listed)]

    def _record(self, agent: str, content: object, **fields: Any) -> Assessment:
        recorder, kind = self._recorder, fields.get("kind", "agent")
        with self._lock:
            if "id" not in fields:
                fields["id"] = recorder.new_id()
                self._timeline.step_ids.append(fields["id"])
            position = self._positions[fields["id"]] = len(recorder.steps)
            inferred = self._conversation.add(fields["id"], agent, kind)
            with recorder.observing():
                recorder.record(recorder.draft(agent, content, **{"edges": inferred, **fields}))
        scores = self._scores()
        if position < len(scores):
            return scores[position]
        # Past the limit on steps, or after a fault of ours: the app must go on.
        zeros = dict.fromkeys(("local", "risk", "run_risk", "propuq"), 0.0)
        return Assessment.model_validate(
            {"id": fields["id"], "index": position, "agent": agent, "kind": kind, "parents": ()}
            | {"signal": "unscored", **zeros}
        )


def failure_step(recorder: Recorder, agent: str, error: Exception) -> Step:
    edges = [Edge(parent=step.id, evidence="inferred") for step in recorder.steps[-1:]]
    draft = recorder.draft(agent, str(error), error=type(error).__name__, edges=edges)
    return recorder.record(draft)


def _signals(logprobs: Iterable[Any] | None, confidence: float | None) -> Signals | None:
    try:
        tokens = [plain(token) for token in (() if logprobs is None else logprobs)]
        signals = signals_from_logprobs(
            [token if isinstance(token, dict) else {"logprob": float(token)} for token in tokens]
        )
    except (TypeError, ValueError, KeyError):
        raise InputError("logprobs must be a list of numbers, or of OpenAI's tokens") from None
    if confidence is None:
        return signals
    require(
        isinstance(confidence, int | float) and 0 <= confidence <= 1,
        f"confidence must be from 0 to 1, not {confidence!r}",
    )
    return (signals or Signals()).replace(confidence=float(confidence))


def _bound(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[str, Any] | None:
    """So that a call matches an earlier one however its arguments were passed."""
    try:
        return inspect.signature(function).bind(*args, **kwargs).arguments
    except (TypeError, ValueError):
        return None


def _never_entered(function: object, error: BaseException) -> bool:
    """Python itself refused the arguments: the traceback has no frame of the function's."""
    in_python = inspect.isfunction(getattr(function, "__func__", function))
    trace = error.__traceback__
    return in_python and isinstance(error, TypeError) and not (trace and trace.tb_next)


async def _ready(result: Any) -> Any:
    return result
