"""What follows when a run is over: its error is located, and its end announced once."""

from riskwake.model.events import RunEnded, StepScored
from riskwake.model.recording import StoredRun
from riskwake.model.run import Attempt, Run
from riskwake.monitor.faults import FAULTS, warn_once
from riskwake.monitor.intake.batch import Batch, first_time
from riskwake.monitor.intake.shelf import Shelf
from riskwake.monitor.notices import RunFailed
from riskwake.monitor.periodic import cause_of
from riskwake.store.arrivals import Dossier


def fall_silent(batch: Batch, dossier: Dossier) -> None:
    """Foreign spans may have no root. A watching process always says that a run ended."""
    dossier.waiting = False
    batch.changed[dossier.run_id] = dossier
    if (run := dossier.run) is None or run.status != "running":
        return
    if dossier.progress.spans:
        last = max((step.ended_ns or 0 for step, _ in batch.steps_of(run.id)), default=0)
        dossier.run = run.replace(status="ended", ended_ns=last or None)
    else:
        dossier.run = run.replace(status="abandoned", ended_ns=None)


def conclude(batch: Batch, dossier: Dossier, shelf: Shelf) -> None:
    if (run := dossier.run) is None:
        if dossier.progress.spans and not dossier.waiting and first_time(dossier, "stepless"):
            batch.stepless += 1
        return
    if run.status not in ("ended", "abandoned"):
        return
    outcome = dossier.feedback or run.outcome
    failed = outcome is not None and not outcome.success
    if failed:
        dossier.run = run = _located(batch, dossier, run, shelf)
    judged = run.replace(outcome=outcome)
    if dossier.progress.spans:  # only now are a foreign run's steps what they will stay
        steps = batch.steps_of(run.id)
        unannounced = steps[dossier.progress.steps_announced :]
        batch.events += [StepScored(judged, *pair) for pair in unannounced]
        dossier.progress = dossier.progress.replace(steps_announced=len(steps))
    # An app that wrote its run straight to this store has announced what it knew of it.
    came_as_spans = dossier.progress.spans or dossier.progress.reported_ns or not run.attempts
    if came_as_spans and first_time(dossier, run.status):
        batch.events.append(RunEnded(judged))
    news = came_as_spans or run.outcome is None or run.outcome.success
    if failed and news and first_time(dossier, "failed"):
        batch.events.append(RunFailed(judged))


def _located(batch: Batch, dossier: Dossier, run: Run, shelf: Shelf) -> Run:
    attempts = list(run.attempts) or [Attempt()]
    if attempts[run.standing].suspects and not dossier.progress.located:
        return run
    stored = StoredRun(run, batch.steps_of(run.id))
    try:
        suspects = shelf.locate(stored, run.standing)
    except Exception as error:  # the batch holds other runs, and this one must still alert
        FAULTS.labels("locate").inc()
        warn_once(f"an error could not be located: {cause_of(error)}")
        return run
    attempts[run.standing] = attempts[run.standing].replace(suspects=suspects)
    dossier.progress = dossier.progress.replace(located=True)
    return run.replace(attempts=tuple(attempts))
