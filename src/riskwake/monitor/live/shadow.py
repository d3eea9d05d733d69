"""Tries a recovery in the background, where it can touch no caller, no state and nothing else."""

import asyncio
import dataclasses
import time
from collections.abc import AsyncGenerator, Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any, Self

from riskwake.model.run import Barrier, Shadow
from riskwake.model.usage import by_model
from riskwake.monitor.live.execution import Execution
from riskwake.monitor.live.recorder import Recorder
from riskwake.monitor.live.reopened_call import ReopenedCall
from riskwake.monitor.live.results import Result
from riskwake.monitor.live.rollbacks import Rollbacks
from riskwake.monitor.live.run import LiveRun
from riskwake.recover.calling import Caller
from riskwake.recover.replay import Sampler
from riskwake.util.faults import contained, warn_once


async def try_recovery(
    live: LiveRun, failed: Result, pauses: Sequence[Barrier], sampler: Sampler, caller: Caller
) -> None:
    began, tokens = time.monotonic(), 0
    try:
        with contained("shadow"):
            assert failed.outcome is not None
            trial = _trial_of(live)
            call = ReopenedCall(
                trial,
                Rollbacks(trial, None, pauses),
                lambda _: None,
                reported=False,
                failure=failed.outcome,
                error=failed.error,
            )
            try:
                with suppress(Exception):  # the app's own, which the caller has had
                    async for _ in call._drive(_Unseen(failed.execution), caller):
                        pass
            finally:
                trial.attempt.withdraw()  # so that work which it left running can call no tool
            tokens = trial.tokens_since(failed.number)
            summary = _summary(trial, failed.number, time.monotonic() - began)
            live.update(shadow=summary, risk=live.report().run.risk)
            live.record()
    except asyncio.CancelledError:
        warn_once("a shadow trial was lost, since the app's event loop ended before it did")
        raise
    finally:
        sampler.finished(tokens, time.monotonic() - began)


def _trial_of(live: LiveRun) -> LiveRun:
    assert live.recoverer is not None
    acting = dataclasses.replace(live.recoverer.recovery, dry_run=False, shadow=0, late=False)
    trial = live.unseen_copy(dataclasses.replace(live.settings, recover=acting, on_alarm=None))
    assert trial.recoverer is not None
    trial.recoverer.ledger.take_over(live.recoverer.ledger.state(), shadow=True)
    return trial


def _summary(trial: LiveRun, first: int, seconds: float) -> Shadow:
    attempts = trial.run.attempts[first + 1 :]
    stopped = any(each.outcome and each.outcome.source == "ledger" for each in attempts)
    failure = "needs_effect" if stopped else "not_repaired"
    return Shadow(
        result="repaired" if trial.run.recovered else failure,
        attempts=len(attempts),
        seconds=seconds,
        tokens=trial.tokens_since(first),
        usage=by_model(spent for each in attempts for spent in (*each.usage, each.review) if spent),
    )


class _Unseen:
    """An execution whose forks run in the background, and which is never the app's."""

    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        self.output: Any = None
        self.paused, self.replayable = False, True

    async def stream(self, recorder: Recorder) -> AsyncGenerator[Any, None]:
        try:
            async for chunk in self._execution.stream(recorder):
                yield chunk
        finally:
            self.output, self.paused = self._execution.output, self._execution.paused

    def reach(self, step_ids: Collection[str]) -> set[str]:
        return self._execution.reach(step_ids)

    def barriers(self) -> Sequence[Barrier]:
        return self._execution.barriers()

    def obstacle(self) -> str | None:
        return self._execution.obstacle()

    def fork(self, redo: Collection[str], *, background: bool = False) -> Self:
        return type(self)(self._execution.fork(redo, background=True))

    def withdrawal(self) -> Iterable[Any]:
        return ()

    async def adopt(self) -> Iterable[Any]:
        return ()
