"""Finds a run that has ended, and reopens it for `riskwake.repair`."""

import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from riskwake.model.errors import NotRepaired
from riskwake.model.recording import StoredRun
from riskwake.model.run import Attempt, Outcome
from riskwake.monitor.live.call import Call
from riskwake.monitor.live.late_record import read_record
from riskwake.monitor.live.run import LiveRun
from riskwake.monitor.privacy import Privacy
from riskwake.recover.calling import Caller
from riskwake.util.background import FLUSH_SECONDS
from riskwake.util.storable import NotStorable

if TYPE_CHECKING:
    from riskwake.monitor.live.watcher import Watcher
    from riskwake.store.late_records import LateRow
    from riskwake.store.store import Store

MOVED_ON = "the thread has moved on"
_WAIT_SECONDS, _POLL_SECONDS = 2.0, 0.05


class LateRepair:
    """Nothing is changed until `begin`. Making one blocks, and may raise NotRepaired."""

    def __init__(self, watcher: "Watcher", name: str, reason: str | None) -> None:
        from riskwake.monitor.local import open_local

        self._watcher, self._name = watcher, name
        self._store = open_local(watcher.settings.store).store
        self._stored, row = self._find(self._store)
        run = self._stored.run
        try:
            self._record = read_record(run.id, row.body or self.refuse(row.refusal))
        except NotStorable as error:
            self.refuse(str(error))
        self._steps = [step for step, _ in self._stored.attempt(run.standing)]
        if [step.id for step in self._steps] != list(self._record.step_ids):
            self.refuse("the store lacks some of its steps")
        if (thread := run.conversation_id) and self._store.judged_run(thread, run.app) != run.id:
            self.refuse(MOVED_ON)
        self._failure = self._failure_for(reason)
        self._live: LiveRun | None = None

    @property
    def record(self) -> Any:
        """What the execution's `record` gave."""
        return self._record.execution

    def refuse(self, why: str | None) -> NoReturn:
        raise NotRepaired(f"run {self._name} was not repaired: {why}")

    async def begin(self, input: Any, caller: Caller) -> Call:
        """Takes the run. Drive the call with the execution that was recorded: it does not run."""
        run = self._stored.run
        assert run.ended_ns is not None
        take = partial(self._store.late_records.take, run.id, run.ended_ns)
        if refusal := await caller.offload(take):
            self.refuse(refusal)
        attempts = list(run.attempts)
        if run.standing < len(attempts) - 1:  # a recovery came to nothing, and it was reinstated
            kept = tuple(self._record.step_ids)
            attempts.append(Attempt(number=len(attempts), kept=kept, forked_from=run.standing))
        review = self._stored.review_of(run.standing)
        attempts[-1] = attempts[-1].replace(
            suspects=None, review=review if review and review.failed else attempts[-1].review
        )
        last = len(attempts) - 1
        run = run.replace(attempts=tuple(attempts), standing=last, reopened=last, outcome=None)
        self._live, call = self._watcher._reopen(
            run, self._steps, input, self._record, self._failure
        )
        return call

    async def conclude(self, work: Callable[[], Any]) -> Any:
        """The result of the adapter's `work`, if a re-run stands."""
        result = await work()
        assert self._live is not None
        run = self._live.run
        if run.attempts[run.standing].outcome is self._failure:
            self.refuse(self._why_not(run.attempts[-1]))
        return result

    def _why_not(self, last: Attempt) -> str:
        if last.outcome is not self._failure or last.rollback is None:
            reason = last.outcome and last.outcome.reason
            return "no re-run passed" + (f" ({reason})" if reason else "")
        barriers = "".join(f"; {barrier.reason}" for barrier in last.rollback.barriers)
        return f"{last.rollback.reason or last.rollback.decision}{barriers}"

    def _find(self, store: "Store") -> "tuple[StoredRun, LateRow]":
        """The process that ran it may still be storing it."""
        from riskwake.store.late_records import MAX_HOURS, oldest_kept_ns

        self._watcher._sinks.store.ask(lambda _: None, FLUSH_SECONDS)
        app, deadline = self._watcher.settings.app, time.monotonic() + _WAIT_SECONDS
        while True:
            run_id = store.judged_run(self._name, app) or self._name
            row, stored = store.late_records.read(run_id), store.load(run_id)
            if stored and stored.run.app != app:
                self.refuse(f"it is a run of the app {stored.run.app!r}")
            if stored and row and (row.body is None or row.ended_ns == stored.run.ended_ns):
                if row.ended_ns >= oldest_kept_ns():
                    return stored, row
            elif time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
                continue
            if stored is None:
                self.refuse(f"{store.name} has no such run")
            if stored.run.status != "ended":
                self.refuse(f"it is {stored.run.status}")
            self.refuse(f"it has no record, which `late=True` keeps for {MAX_HOURS} hours")

    def _failure_for(self, reason: str | None) -> Outcome:
        run = self._stored.run
        known = run.outcome if run.outcome and not run.outcome.success else None
        failure = Outcome(success=False, source="feedback", reason=reason)
        if known and reason is None:
            failure = known.replace()
        if run.reopened is not None and run.standing > run.reopened:
            # As after a double click. Another reason is another complaint.
            cause = run.attempts[run.reopened].outcome
            stored_as = Privacy.of(self._watcher.settings).text(failure.reason)
            if failure.reason is None or (cause and cause.reason in (failure.reason, stored_as)):
                self.refuse("it has been repaired already; give another reason to repair it again")
        return failure
