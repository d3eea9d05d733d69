"""A call that begins after its first execution has failed: a late repair, or a shadow trial."""

from collections.abc import Callable

from riskwake.model.run import Outcome
from riskwake.monitor.live.call import Call, FollowUp
from riskwake.monitor.live.execution import Execution
from riskwake.monitor.live.results import Result
from riskwake.monitor.live.reviewing import review_complaint
from riskwake.monitor.live.rollbacks import Rollbacks
from riskwake.monitor.live.run import LiveRun
from riskwake.recover.calling import Caller
from riskwake.util.faults import contained


class ReopenedCall(Call):
    def __init__(
        self,
        live: LiveRun,
        rollbacks: Rollbacks,
        on_end: Callable[[LiveRun], None],
        follow_up: FollowUp | None = None,
        *,
        reported: bool,
        failure: Outcome,
        error: Exception | None = None,
    ) -> None:
        super().__init__(live, rollbacks, on_end, follow_up, reported=reported)
        self._failure, self._error = failure, error

    async def _begin(self, execution: Execution, caller: Caller) -> Result:
        result = await super()._begin(execution, caller)
        if result is self._results[0]:
            result.outcome, result.error = self._failure, self._error
            self._live.amend(outcome=self._failure)
            with contained("check"):
                await review_complaint(self._live, self._failure, caller)
        return result

    def _without_a_check(self) -> Outcome | None:
        if self._live.late and self._live.repeats(self._results[0].number):
            return self._failure.replace()
        return super()._without_a_check()

    def _end_abandoned(self, caller: Caller, *, adopting: bool) -> None:
        assert self._live.recoverer is not None
        if adopting or self._live.recoverer.ledger.changes:
            super()._end_abandoned(caller, adopting=adopting)
        else:  # the run is as it was, and can be repaired again
            self._end("ended", self._results[0].number)
            self._follow(self._results[0], caller)
