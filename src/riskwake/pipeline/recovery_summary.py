"""What recovery has come to in an app's recent runs, for the page, the API and the metrics."""

import statistics
from collections import Counter
from collections.abc import Sequence

from pydantic import BaseModel, Field

from riskwake.model.recovery_result import RecoveryResult, recovery_result
from riskwake.model.run import Attempt, Run, Shadow
from riskwake.pipeline.prices import Cost, cost_of
from riskwake.store.catalogue import RunFilter
from riskwake.store.causes import wilson
from riskwake.store.store import Store

RECENT_RUNS = 1000


class Work(Cost):
    steps: int


class Trials(BaseModel):
    """Of shadow recovery. Each share is of the failures that a dry run would have rolled back."""

    tried: int
    repaired: int
    needs_effect: int = Field(description="They asked for a call with effects: the end is unknown.")
    share: float = Field(description="That was repaired. Those with an unknown end count as not.")
    interval: tuple[float, float] = Field(description="Of the share: Wilson's, at 95%.")
    median_seconds: float = Field(description="How much longer the caller would have waited.")
    longest_seconds: float
    cost: Cost = Field(description="Of all the trials.")


class RecoverySummary(BaseModel):
    runs: int = Field(description=f"The newest, up to {RECENT_RUNS}, that recovery considered.")
    results: dict[RecoveryResult, int]
    by_reviewer: dict[RecoveryResult, int] = Field(description="Those that are only its word.")
    redone: Work = Field(description="What the re-runs took, their checks included.")
    restarting: Work = Field(description="As many re-runs, each the size of the first attempt.")
    late: int = Field(description="Runs that `riskwake.repair` reopened.")
    shadow: Trials | None


def recent_recoveries(store: Store, app: str) -> list[Run]:
    return store.catalogue.page(RunFilter(app=app, outcome="recovery", limit=RECENT_RUNS)).runs


def summarise(runs: Sequence[Run]) -> RecoverySummary:
    # One with no step of its own only stands in for a reinstated attempt that is repaired late.
    reruns = [(run, each) for run in runs for each in run.attempts[1:] if each.steps_run]
    shadows = [run.shadow for run in runs if run.shadow]
    return RecoverySummary(
        runs=len(runs),
        results=_results(runs),
        by_reviewer=_results([r for r in runs if r.outcome and r.outcome.source == "review"]),
        redone=_work([attempt for _, attempt in reruns]),
        restarting=_work([run.attempts[0] for run, _ in reruns]),
        late=sum(run.reopened is not None for run in runs),
        shadow=_trials(shadows) if shadows else None,
    )


def _results(runs: Sequence[Run]) -> dict[RecoveryResult, int]:
    return Counter(filter(None, map(recovery_result, runs)))


def _work(attempts: Sequence[Attempt]) -> Work:
    spent = (each for a in attempts for each in (*a.usage, a.review) if each)
    cost = cost_of(spent, sum(attempt.tokens for attempt in attempts))
    return Work(steps=sum(attempt.steps_run for attempt in attempts), **vars(cost))


def _trials(shadows: Sequence[Shadow]) -> Trials:
    results, seconds = Counter(each.result for each in shadows), [each.seconds for each in shadows]
    return Trials(
        tried=len(shadows),
        repaired=results["repaired"],
        needs_effect=results["needs_effect"],
        share=results["repaired"] / len(shadows),
        interval=wilson(results["repaired"], len(shadows)),
        median_seconds=statistics.median(seconds),
        longest_seconds=max(seconds),
        cost=cost_of((u for each in shadows for u in each.usage), sum(e.tokens for e in shadows)),
    )
