"""How a profile does on the runs that it scored live, none of which it was fitted on."""

from collections.abc import Iterable, Iterator
from statistics import fmean
from typing import NamedTuple

from riskwake.locate.drift import MAX_RUNS, Drift, drift
from riskwake.model.profile import Profile
from riskwake.model.recording import StoredRun
from riskwake.model.run import Outcome, Run
from riskwake.store.catalogue import RunFilter
from riskwake.store.store import Store

RECENT_RUNS = 1000
RECENT_LABELS = 200


class Coverage(NamedTuple):
    covered: int
    runs: int
    promised: float


def coverage(store: Store, app: str, profile_id: str | None) -> Coverage | None:
    """Of the guaranteed sets of runs that were labelled afterwards, by the calibration's origin."""
    hits, promises = [], []
    for stored in loaded(store, store.labels.labelled_runs(app, RECENT_LABELS)):
        run = stored.run
        suspects = run.attempts[0].suspects if run.attempts else None
        if run.profile_id != profile_id or suspects is None or suspects.guarantee is None:
            continue
        recording = stored.recording()
        decisive = recording.decisive(suspects.guarantee.origin)
        if decisive is not None and not recording.success:
            hits.append(decisive in suspects.steps)
            promises.append(1 - suspects.guarantee.alpha)
    return Coverage(sum(hits), len(hits), fmean(promises)) if hits else None


def recent_drift(store: Store, app: str, profile: Profile) -> Drift | None:
    if profile.locate.calibration is None:
        return None
    by_task: dict[str, str] = {}
    for run, outcome in judged_runs(store, app, profile.id):
        if not outcome.success and len(by_task) < MAX_RUNS:
            by_task.setdefault(run.task_id or run.task or run.id, run.id)
    oldest_first = loaded(store, reversed(by_task.values()))
    return drift(profile, [[scores for _, scores in run.attempt(0)] for run in oldest_first])


def judged_runs(store: Store, app: str, profile_id: str | None) -> list[tuple[Run, Outcome]]:
    """This profile's recent runs, newest first, each with the outcome of its first attempt."""
    recent = store.catalogue.page(RunFilter(app=app, outcome="known", limit=RECENT_RUNS)).runs
    ended = (run for run in recent if run.profile_id == profile_id and run.status == "ended")
    firsts = ((run, run.attempts[0].outcome if run.standing else run.outcome) for run in ended)
    return [(run, outcome) for run, outcome in firsts if outcome]


def loaded(store: Store, run_ids: Iterable[str]) -> Iterator[StoredRun]:
    """Without any that were deleted meanwhile."""
    return filter(None, map(store.load, run_ids))
