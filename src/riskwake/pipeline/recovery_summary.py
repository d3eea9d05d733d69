"""What recovery has come to in an app's recent runs, for the page, the API and the metrics."""

from collections import Counter
from collections.abc import Sequence

from pydantic import BaseModel, Field

from riskwake.model.recovery_result import RecoveryResult, recovery_result
from riskwake.model.run import Attempt, Run
from riskwake.pipeline.prices import Cost, cost_of
from riskwake.store.catalogue import RunFilter
from riskwake.store.store import Store

RECENT_RUNS = 1000


class Work(Cost):
    steps: int


class RecoverySummary(BaseModel):
    runs: int = Field(description=f"The newest, up to {RECENT_RUNS}, that recovery considered.")
    results: dict[RecoveryResult, int]
    by_reviewer: dict[RecoveryResult, int] = Field(description="Those that are only its word.")
    redone: Work = Field(description="What the re-runs took, their checks included.")
    restarting: Work = Field(description="As many re-runs, each the size of the first attempt.")


def recent_recoveries(store: Store, app: str) -> list[Run]:
    return store.catalogue.page(RunFilter(app=app, outcome="recovery", limit=RECENT_RUNS)).runs


def summarise(runs: Sequence[Run]) -> RecoverySummary:
    return RecoverySummary(
        runs=len(runs),
        results=_results(runs),
        by_reviewer=_results([r for r in runs if r.outcome and r.outcome.source == "review"]),
        redone=_work([attempt for run in runs for attempt in run.attempts[1:]]),
        restarting=_work([run.attempts[0] for run in runs for _ in run.attempts[1:]]),
    )


def _results(runs: Sequence[Run]) -> dict[RecoveryResult, int]:
    return Counter(filter(None, map(recovery_result, runs)))


def _work(attempts: Sequence[Attempt]) -> Work:
    spent = (each for a in attempts for each in (*a.usage, a.review) if each)
    cost = cost_of(spent, sum(attempt.tokens for attempt in attempts))
    return Work(steps=sum(attempt.steps_run for attempt in attempts), **vars(cost))
