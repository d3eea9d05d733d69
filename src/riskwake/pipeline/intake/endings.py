"""What follows when a run is over: its error is located, and its end announced once."""

from riskwake.model.events import RunEnded, StepScored
from riskwake.model.recording import StoredRun, with_review
from riskwake.model.recovery_result import recovery_result
from riskwake.model.run import Attempt, Run
from riskwake.pipeline.intake.batch import Batch, first_time
from riskwake.pipeline.intake.profile_cache import ProfileCache
from riskwake.pipeline.notices import RepairRejected, RunFailed
from riskwake.recover.interruption import interrupted
from riskwake.store.arrivals import RunState
from riskwake.util.faults import FAULTS, cause_of, warn_once


def fall_silent(batch: Batch, state: RunState) -> None:
    """Foreign spans may have no root. A watching process always says that a run ended."""
    state.waiting = False
    batch.changed[state.run_id] = state
    if (run := state.run) is None or run.status != "running":
        return
    if state.progress.spans:
        last = max((step.ended_ns or 0 for step, _ in batch.steps_of(run.id)), default=0)
        state.run = run.replace(status="ended", ended_ns=last or None)
    else:
        state.run, attention = interrupted(run)
        batch.events += [attention] if attention else []


def conclude(batch: Batch, state: RunState, profiles: ProfileCache) -> None:
    if (run := state.run) is None:
        if state.progress.spans and not state.waiting and first_time(state, "stepless"):
            batch.stepless += 1
        return
    if run.status not in ("ended", "abandoned"):
        return
    outcome = state.feedback or with_review(run, state.review).outcome
    failed = outcome is not None and not outcome.success
    if failed:
        state.run = run = _located(batch, state, run, profiles)
    judged = run.replace(outcome=outcome)
    if state.progress.spans:  # only now are a foreign run's steps what they will stay
        steps = batch.steps_of(run.id)
        unannounced = steps[state.progress.steps_announced :]
        batch.events += [StepScored(judged, *pair) for pair in unannounced]
        state.progress = state.progress.replace(steps_announced=len(steps))
    # An app that wrote its run straight to this store has announced what it knew of it.
    came_as_spans = state.progress.spans or state.progress.reported_ns or not run.attempts
    again = run.reopened is not None and first_time(state, f"repair {len(run.attempts)}")
    if came_as_spans and first_time(state, run.status):
        batch.events.append(RunEnded(judged.replace(reopened=None)))  # all of it is news
    elif came_as_spans and again:
        batch.events.append(RunEnded(judged))
    news = came_as_spans or run.outcome is None or run.outcome.success
    if failed and news and first_time(state, "failed"):
        batch.events.append(RunFailed(judged))
    if recovery_result(judged) == "rejected" and first_time(state, f"rejected {run.standing}"):
        batch.events.append(RepairRejected(judged))


def _located(batch: Batch, state: RunState, run: Run, profiles: ProfileCache) -> Run:
    attempts = list(run.attempts) or [Attempt()]
    if attempts[run.standing].suspects and not state.progress.located:
        return run
    stored = StoredRun(run, batch.steps_of(run.id), review=state.review)
    try:
        suspects = profiles.locate(stored, run.standing)
    except Exception as error:  # the batch holds other runs, and this one must still alert
        FAULTS.labels("locate").inc()
        warn_once(f"an error could not be located: {cause_of(error)}")
        return run
    attempts[run.standing] = attempts[run.standing].replace(suspects=suspects)
    state.progress = state.progress.replace(located=True)
    return run.replace(attempts=tuple(attempts))
