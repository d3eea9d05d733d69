"""How a profile does on the runs that it scored live, none of which it was fitted on."""

from collections.abc import Iterable, Iterator
from statistics import fmean
from typing import NamedTuple

import numpy as np

from riskwake.locate.drift import MAX_RUNS, Drift, drift
from riskwake.model.profile import Profile
from riskwake.model.recording import Recording, StoredRun
from riskwake.model.run import Outcome, Run
from riskwake.store.catalogue import RunFilter
from riskwake.store.store import Store

RECENT_RUNS = 1000
RECENT_LABELS = 200


class Coverage(NamedTuple):
    covered: int
    runs: int
    promised: float


class Ranking(NamedTuple):
    runs: int
    failures: int
    auroc: float | None
    step_count_auroc: float | None


def coverage(store: Store, app: str, profile_id: str | None) -> Coverage | None:
    """Of the guaranteed sets of runs that were labelled afterwards, by the calibration's origin."""
    hits, promises = [], []
    for run, _ in store.labels.labelled(app, RECENT_LABELS):
        suspects = run.attempts[0].suspects if run.attempts else None
        if run.profile_id != profile_id or suspects is None or suspects.guarantee is None:
            continue
        for recording in map(StoredRun.recording, loaded(store, [run.id])):
            decisive = recording.decisive(suspects.guarantee.origin)
            if decisive is not None and not recording.success:
                hits.append(decisive in suspects.steps)
                promises.append(1 - suspects.guarantee.alpha)
    return Coverage(sum(hits), len(hits), fmean(promises)) if hits else None


def ranking(store: Store, app: str, profile_id: str | None) -> Ranking | None:
    """How well first attempts' final risk told failures from successes."""
    from riskwake.learn.metrics import auroc

    rows = []
    for run, outcome in judged_runs(store, app, profile_id):
        risk = run.risk
        for stored in loaded(store, [run.id] if run.standing else []):
            risk = next((scores.run_risk for _, scores in reversed(stored.attempt(0))), None)
        if risk is not None and run.attempts:
            rows.append((not outcome.success, risk, run.attempts[0].steps_run))
    if not rows:
        return None
    failed, risks, lengths = map(np.array, zip(*rows, strict=True))
    return Ranking(len(rows), int(failed.sum()), auroc(failed, risks), auroc(failed, lengths))


def recent_drift(store: Store, app: str, profile: Profile) -> Drift | None:
    if profile.locate.calibration is None:
        return None
    by_task: dict[str, str] = {}
    for run, outcome in judged_runs(store, app, profile.id):
        if not outcome.success and len(by_task) < MAX_RUNS:
            by_task.setdefault(task_of(run), run.id)
    oldest_first = loaded(store, reversed(by_task.values()))
    return drift(profile, [[scores for _, scores in run.attempt(0)] for run in oldest_first])


def judged_runs(store: Store, app: str, profile_id: str | None) -> list[tuple[Run, Outcome]]:
    """This profile's recent runs, newest first, each with the outcome of its first attempt."""
    recent = store.catalogue.page(RunFilter(app=app, outcome="known", limit=RECENT_RUNS)).runs
    ended = (run for run in recent if run.profile_id == profile_id and run.status == "ended")
    judged = [(run, outcome) for run in ended if (outcome := first_outcome(run))]
    # Runs that were reviewed because their risk was high are no fair sample of it.
    reviews = store.reviews.of([run.id for run, outcome in judged if outcome.source == "review"])
    picked = {run_id for run_id, review in reviews.items() if review.selection == "risk"}
    return [(run, outcome) for run, outcome in judged if run.id not in picked]


def first_outcome(run: Run) -> Outcome | None:
    return StoredRun(run, ()).recording().run.outcome


def task_of(run: Run) -> str:
    return Recording(run, ()).task_key


def loaded(store: Store, run_ids: Iterable[str]) -> Iterator[StoredRun]:
    """Without any that were deleted meanwhile."""
    return filter(None, map(store.load, run_ids))
