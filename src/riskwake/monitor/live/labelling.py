"""Runs the replays that label a failed run. They publish no steps and change no state."""

import time
from contextlib import aclosing

from riskwake.model.events import Labelled
from riskwake.model.label import Label
from riskwake.model.run import Replayed
from riskwake.monitor.live.attempt import LiveAttempt
from riskwake.monitor.live.execution import Execution
from riskwake.monitor.live.judging import judge
from riskwake.monitor.live.recorder import Recorder
from riskwake.monitor.live.run import LiveRun
from riskwake.recover.calling import Caller
from riskwake.recover.ledger import Ledger
from riskwake.recover.replay import Sampler, search
from riskwake.recover.runtime import ends_attempt
from riskwake.util.faults import contained


def replay_obstacle(live: LiveRun, first: Execution, *, resumed: bool) -> str | None:
    assert live.recoverer is not None
    if called := live.recoverer.ledger.called:
        return f'it called {", ".join(called)}, and replays may use only "repeat" tools'
    if resumed or first.barriers():
        return "it waited for a person"
    if all(step.kind == "user" for step in live.report(0).messages):
        return "no agent took a step"
    return first.obstacle() or (None if first.replayable else "its state cannot be copied")


async def label_by_replay(
    live: LiveRun, first: Execution, sampler: Sampler, caller: Caller
) -> None:
    settings, recovery = live.settings, live.settings.recover
    assert recovery is not None
    assert recovery.replay is not None
    steps = live.report(0).messages
    attempts: list[LiveAttempt] = []

    async def passes(redo: set[str]) -> bool:
        attempt = LiveAttempt(
            settings,
            live.prepared.model,
            live.run.task,
            ledger=Ledger(recovery, repeat_only=True),
            number=1,
            kept=[step for step in steps if step.id not in redo],
        )
        attempts.append(attempt)
        execution = first.fork(redo, background=True)
        try:
            async with aclosing(execution.stream(Recorder(attempt))) as chunks:
                async for _ in chunks:
                    pass
        except BaseException as error:
            if isinstance(error, Exception) or ends_attempt(error):
                return False
            raise
        if execution.paused or attempt.ended:
            return False
        outcome = await judge(settings.check, live.input, execution.output, None, caller)
        return settings.check is None or (outcome is not None and outcome.success)

    began = time.monotonic()
    try:
        with contained("replay"):
            step, repaired = await search(steps, first, recovery.replay.repeats, passes)
            tokens = sum(attempt.tokens for attempt in attempts)
            replayed = Replayed(repaired=repaired, replays=len(attempts), tokens=tokens)
            label = Label(step_id=step.id, says="decisive", origin="replay")
            live.update(replayed=replayed)
            live.publish(Labelled(live.report().run, label))
    finally:
        sampler.finished(sum(attempt.tokens for attempt in attempts), time.monotonic() - began)
