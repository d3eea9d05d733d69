"""One execution of code without a framework. A rollback restores its state and calls it again."""

import inspect
from collections.abc import AsyncGenerator, Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from riskwake.agents.run import AgentRun, Timeline, failure_step
from riskwake.model.assessment import Assessment
from riskwake.model.errors import InputError
from riskwake.model.run import Barrier, Failed
from riskwake.monitor.live.recorder import Recorder
from riskwake.recover.runtime import AttemptEnded
from riskwake.replay.copies import USED_UP
from riskwake.replay.snapshots import Snapshot
from riskwake.util.arguments import require


class Ending(NamedTuple):
    """What an execution hands to its judge."""

    verdict: bool | Failed | None
    returned: bool
    """False for a `with` block, which has no result to check."""
    value: Any = None


@dataclass(kw_only=True)
class Program:
    """What all the executions of one run share."""

    run_id: str
    function: Callable[[AgentRun], Any] | None
    """None for a `with` block: the stream yields the run, and is resumed when the block ends."""
    judged: bool
    """There is a check, or the code has given an outcome itself."""
    is_async: bool = False
    save: Callable[[], Any] | None = None
    restore: Callable[[Any], object] | None = None
    block_raised: BaseException | None = None
    result: Any = None
    spends_task: bool = False
    """The task holds an iterator, which a re-run would find used up."""


class OwnExecution:
    def __init__(
        self, program: Program, timeline: Timeline | None = None, earlier: Self | None = None
    ) -> None:
        self.output: Any = None
        self.paused = False
        self.replayable = False  # there is one state, and it is the app's
        self._of, self._timeline, self._earlier = program, timeline or Timeline(), earlier
        self._left: Snapshot[Any] | None = None

    async def stream(self, recorder: Recorder) -> AsyncGenerator[Any, None]:
        of, timeline = self._of, self._timeline
        run = AgentRun(of.run_id, recorder, timeline, of.save if recorder.recovers else None)
        value = None
        try:
            if self._earlier is None:
                run.checkpoint()
            else:
                self._rewind(self._earlier, recorder)
            if of.function is None:
                yield run
                if of.block_raised is not None:
                    raise of.block_raised
            else:
                value = of.function(run)
                value = await _awaitable(value) if of.is_async else _not_awaitable(value)
        except Exception as error:
            if error is not timeline.recorded_error:
                with recorder.observing():
                    step = failure_step(recorder, timeline.prompted or recorder.settings.app, error)
                    timeline.step_ids.append(step.id)
            raise
        finally:
            timeline.open = False
        of.judged |= timeline.verdict is not None
        # With no other test, a re-run passes by not raising.
        verdict = True if recorder.number and not of.judged else timeline.verdict
        self.output = Ending(verdict, of.function is not None, value)

    def reach(self, step_ids: Collection[str]) -> set[str]:
        return set(self._timeline.step_ids[self._checkpoint_before(step_ids) :])

    def barriers(self) -> Sequence[Barrier]:
        return self._timeline.barriers

    def obstacle(self) -> str | None:
        if self._of.function is None:
            return "a with block cannot run again; use Agents.run"
        if self._of.spends_task:
            return USED_UP
        return None if self._of.save else "Agents.run was not given save= and restore="

    def fork(self, redo: Collection[str], *, background: bool = False) -> Self:
        end, timeline = self._checkpoint_before(redo), self._timeline
        shortened = Timeline(
            timeline.step_ids[:end],
            {at: state for at, state in timeline.checkpoints.items() if at <= end},
            list(timeline.barriers),
        )
        return type(self)(self._of, shortened, self)

    def withdrawal(self) -> Iterable[Any]:
        return ()

    async def adopt(self) -> Iterable[Any]:
        if self._left is not None and self._of.restore is not None:
            self._of.restore(self._left.restore())
        self._of.result = self.output and self.output.value
        return ()

    def _checkpoint_before(self, step_ids: Collection[str]) -> int:
        wanted, ids = set(step_ids), self._timeline.step_ids
        first = next((at for at, step_id in enumerate(ids) if step_id in wanted), len(ids))
        return max((at for at in self._timeline.checkpoints if at <= first), default=0)

    def _rewind(self, earlier: Self, recorder: Recorder) -> None:
        save, restore = self._of.save, self._of.restore
        assert save is not None
        assert restore is not None
        with recorder.observing():
            state = self._timeline.checkpoints[len(self._timeline.step_ids)]
            earlier._left = earlier._left or Snapshot(save(), state, immutable=(Assessment,))
            restore(state.restore())
            return
        recorder.ended = "the state could not be restored"
        raise AttemptEnded(recorder.ended)


def _awaitable(value: Any) -> Any:
    require(inspect.isawaitable(value), "the function is not async: use `agents.run(...)`")
    return value


def _not_awaitable(value: Any) -> Any:
    if inspect.iscoroutine(value):
        value.close()
        raise InputError("the function is async: use `await agents.arun(...)`")
    return value
