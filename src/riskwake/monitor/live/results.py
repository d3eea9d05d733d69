"""What each execution of a call came to, and which of them the caller gets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from riskwake.model.errors import RecoveryFailed, RunStopped
from riskwake.model.report import Report
from riskwake.model.run import Effect, Outcome
from riskwake.monitor.live.execution import Execution
from riskwake.monitor.live.run import LiveRun
from riskwake.monitor.settings import Settings
from riskwake.util.faults import contained

ALARM = "the run's risk passed the alarm threshold"


@dataclass
class Result:
    number: int
    execution: Execution
    error: Exception | None = None
    outcome: Outcome | None = None

    @property
    def failed(self) -> bool:
        return self.outcome is not None and not self.outcome.success

    @property
    def whole(self) -> bool:
        """It is the app's own result, not one that riskwake cut short."""
        return self.outcome is None or self.outcome.source not in ("alarm", "ledger")

    def stopped_by(self, settings: Settings) -> bool:
        by_alarm = self.outcome is not None and self.outcome.source == "alarm"
        return by_alarm and settings.on_alarm == "stop"


class Adoption(NamedTuple):
    standing: Result
    last_chunks: Sequence[Any] = ()
    problem: Callable[[Report], Exception] | None = None
    """What to raise, if the caller cannot have the result."""


async def adopt(live: LiveRun, results: Sequence[Result]) -> Adoption:
    """Chooses the result that stands, and makes its state the app's."""
    last, rollback = results[-1], live.run.attempts[-1].rollback
    good = last.execution.paused or (last.outcome is not None and last.outcome.success)
    # Once the call is over the ledger is not asked, so a straggler could repeat what it guards.
    if last.number and (not good or _orphans(live, last)):
        live.attempt.withdraw()
    if last.stopped_by(live.settings):
        return Adoption(last, problem=partial(RunStopped, ALARM))
    changes = live.recoverer.ledger.changes if live.recoverer else []
    original = next((result for result in results if result.whole), None)
    undo_failed = rollback is not None and rollback.decision == "undo_failed"
    if (good or last is original) and not undo_failed:
        with contained("recovery"):
            chunks = list(await last.execution.adopt())
            _note_orphans(live, last)
            return Adoption(last, chunks)
        reason = "the re-run's state could not be saved"
        live.amend(outcome=Outcome(success=False, source="ledger", reason=reason))
    elif changes or original is None:
        with contained("recovery"):
            await last.execution.adopt()  # the state should tell of what has happened
    if original is not None and not changes:
        with contained("recovery"):
            chunks = [*last.execution.withdrawal(), *await original.execution.adopt()]
            return Adoption(original, chunks)
    message = "recovery failed, and the original result no longer holds: " + (
        "; ".join(changes) or "the run was cut short, or its state could not be restored"
    )
    live.call_attention(message)
    return Adoption(last, problem=partial(RecoveryFailed, message))


def _orphans(live: LiveRun, result: Result) -> list[str]:
    return live.recoverer.ledger.orphans() if live.recoverer and not result.execution.paused else []


def _note_orphans(live: LiveRun, result: Result) -> None:
    for tool in _orphans(live, result):
        effect = Effect(tool=tool, action="orphaned")
        live.amend(effects=(*live.run.attempts[-1].effects, effect))
        live.call_attention(f"{tool} took effect, but the repaired run does not call it")
