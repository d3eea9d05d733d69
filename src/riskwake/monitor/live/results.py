"""What each execution of a call came to, and which of them the caller gets."""

import asyncio
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import anyio

from riskwake.model.errors import RecoveryFailed, RunStopped
from riskwake.model.run import Effect, Outcome
from riskwake.monitor.live.execution import Execution
from riskwake.monitor.live.run import LiveRun
from riskwake.monitor.settings import Settings
from riskwake.recover.interruption import in_words
from riskwake.recover.ledger import LedgerState
from riskwake.util.faults import contained

ALARM = "the run's risk passed the alarm threshold"


@dataclass(eq=False)
class Result:
    number: int
    execution: Execution
    error: Exception | None = None
    outcome: Outcome | None = None
    unjudged: bool = False
    """A late repair with no check: it stands, though nothing says that it is right."""
    ledger: LedgerState | None = None
    """As it was before this was rolled back. Only a late repair needs it."""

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
    problem: partial[Any] | None = None
    """Makes what to raise from the report, if the caller cannot have the result."""


async def adopt(live: LiveRun, results: Sequence[Result]) -> Adoption:
    """Chooses the result that stands, and makes its state the app's."""
    last, rollback = results[-1], live.run.attempts[-1].rollback
    passed = last.outcome is not None and last.outcome.success
    good = passed or last.execution.paused or last.unjudged
    # Once the call is over the ledger is not asked, so a straggler could repeat what it guards.
    if len(results) > 1 and (not good or _orphans(live, last)):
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
        in_words(changes) or "the run was cut short, or its state could not be restored"
    )
    live.call_attention(message)
    return Adoption(last, problem=partial(RecoveryFailed, message))


async def fall_back(live: LiveRun, results: Sequence[Result], *, restore: bool) -> None:
    """For a call that is abandoned during recovery: leaves the state that tells the truth."""
    assert live.recoverer is not None
    changes = live.recoverer.ledger.changes
    original = next((result for result in results if result.whole and result.outcome), None)
    standing = results[-1] if changes or original is None else original
    if standing is not original:
        changes += _orphans(live, standing)
        _note(live, _orphans(live, standing))
    if changes:
        live.call_attention(f"the call was abandoned during recovery: {in_words(changes)}")
    if restore and len(results) > 1:
        # Starlette cancels a request's every wait, not only its first.
        with contained("recovery"), _shield():
            await standing.execution.adopt()


def _shield() -> AbstractContextManager[object]:
    with suppress(RuntimeError):  # a sync app may have no loop
        if asyncio.current_task():
            return anyio.CancelScope(shield=True)
    return nullcontext()


def _orphans(live: LiveRun, result: Result) -> list[Effect]:
    return live.recoverer.ledger.orphans() if live.recoverer and not result.execution.paused else []


def _note_orphans(live: LiveRun, result: Result) -> None:
    _note(live, orphans := _orphans(live, result))
    for orphan in orphans:
        live.call_attention(f"{orphan.tool} took effect, but the repaired run does not call it")
    # It may yet ask for them. But it may never be resumed, or by a process that does not know them.
    if live.recoverer and result.execution.paused and (waiting := live.recoverer.ledger.orphans()):
        live.call_attention(f"a re-run has paused for a person: {in_words(waiting)}")


def _note(live: LiveRun, effects: Sequence[Effect]) -> None:
    live.amend(effects=(*live.run.attempts[-1].effects, *effects))
