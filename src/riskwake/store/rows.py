"""Runs, steps, labels and feedback as rows, inside a caller's transaction."""

import hashlib
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import sqlalchemy as sa

from riskwake.model.assessment import Assessment
from riskwake.model.label import Label
from riskwake.model.recording import StoredRun, with_review
from riskwake.model.recovery_result import recovery_result
from riskwake.model.review import Review
from riskwake.model.run import Outcome, Run
from riskwake.model.step import Step
from riskwake.store import facets, lookup, review_rows, schema, search
from riskwake.store.database import among, delete_among, execute_each, select_among, upsert
from riskwake.store.schema import external_ids, feedback, labels, reviews, runs, steps

NO_RISK = -1.0
RUNS_WITH_FEEDBACK = (
    sa.select(runs.c.body, feedback.c.body, reviews.c.body)
    .select_from(runs)
    .outerjoin(feedback, feedback.c.run_id == runs.c.id)
    .outerjoin(reviews, reviews.c.run_id == runs.c.id)
)

_OF_A_RUN = [table for table in schema.metadata.sorted_tables if "run_id" in table.c]
_WRITE_RUN = upsert(
    runs,
    *(column.name for column in runs.columns if column.name not in ("id", "stored_ns", "draw")),
)
_WRITE_STEP = upsert(steps, "assessment")  # of two steps with one id, the first stands
_WRITE_FEEDBACK = upsert(feedback, "success", "given_ns", "body")
_WRITE_EXTERNAL_ID = upsert(external_ids)
_WRITE_LABEL = labels.insert()
_PAUSED = sa.text("status = 'paused'")


def write_runs(connection: sa.Connection, changed: Sequence[Run]) -> None:
    """After their steps and labels, from which their facets follow."""
    changed = list({run.id: run for run in changed}.values())
    names = [{"id": name, "run_id": run.id} for run in changed for name in run.external_ids]
    execute_each(connection, _WRITE_EXTERNAL_ID, names)
    adopt_feedback(connection, changed)
    drop_answered_feedback(connection, changed)
    review_rows.copy_from_checks(connection, changed)
    _write(connection, changed)
    _abandon_passed_over(connection, changed)


def refresh(connection: sa.Connection, ids: Collection[str]) -> None:
    """Derives these runs' columns and facets anew, after feedback, a label or a review."""
    if found := select_among(connection, runs.c.id, ids, runs.c.body, runs.c.started_ns):
        starts = {run_id: started_ns for run_id, _, started_ns in found}
        _write(connection, [read_run(body) for _, body, _ in found], starts)


def abandon(connection: sa.Connection, bodies: Iterable[str]) -> None:
    """Of runs as they were just read. One that has been written since is left alone."""
    for body in bodies:
        run = read_run(body).replace(status="abandoned")
        same = runs.update().where(runs.c.id == run.id, runs.c.body == body)
        if connection.execute(same.values(body=_body(run))).rowcount:
            refresh(connection, [run.id])


def write_steps(connection: sa.Connection, scored: Sequence[tuple[str, Step, Assessment]]) -> None:
    rows = [
        {
            "run_id": run_id,
            "id": step.id,
            "agent": step.agent,
            "assessment": assessment.model_dump_json(exclude_defaults=True),
            "body": step.model_dump_json(exclude_defaults=True),
        }
        for run_id, step, assessment in scored
    ]
    execute_each(connection, _WRITE_STEP, rows)


def write_labels(connection: sa.Connection, labelled: Sequence[tuple[str, Label]]) -> None:
    rows = [{"run_id": run_id, **label.model_dump()} for run_id, label in labelled]
    execute_each(connection, _WRITE_LABEL, rows)


def write_feedback(
    connection: sa.Connection, run_id: str, outcome: Outcome | None, given_ns: int = 0
) -> None:
    """None withdraws it, and the run's own outcome counts again. Write or refresh the run next."""
    if outcome is None:
        delete_among(connection, feedback.c.run_id, [run_id])
    else:
        row = {"run_id": run_id, "success": outcome.success, "given_ns": given_ns or time.time_ns()}
        connection.execute(_WRITE_FEEDBACK, {**row, "body": outcome.model_dump_json()})


def adopt_feedback(connection: sa.Connection, changed: Sequence[Run]) -> dict[str, Outcome]:
    """Gives these runs the feedback that came before them, under an external id."""
    newest_last = sorted(changed, key=lambda run: run.started_ns or 0)
    named = {name: run.id for run in newest_last for name in run.external_ids if name != run.id}
    early = dict(select_among(connection, feedback.c.run_id, named, feedback.c.body))
    owners, adopted = lookup.owners(connection, early), {}
    for name, body in early.items():
        if owners.get(name) != name:  # or it is that other run's
            adopted[named[name]] = Outcome.model_validate_json(body)
            write_feedback(connection, name, None)
            write_feedback(connection, named[name], adopted[named[name]])
    return adopted


def drop_answered_feedback(connection: sa.Connection, changed: Sequence[Run]) -> list[str]:
    """Feedback from before a late repair ended is about the result that the repair replaced."""
    dropped = []
    for run in changed:
        if run.ended_ns and run.standing and run.attempts[run.standing].late:
            earlier = feedback.c.run_id == run.id, feedback.c.given_ns < run.ended_ns
            dropped += [run.id] * connection.execute(feedback.delete().where(*earlier)).rowcount
    return dropped


def delete_runs(connection: sa.Connection, ids: Collection[str]) -> None:
    for table in _OF_A_RUN:
        delete_among(connection, table.c.run_id, ids)
    delete_among(connection, runs.c.id, ids)


def read_whole(connection: sa.Connection, run: Run) -> StoredRun:
    return StoredRun(
        run,
        read_steps(connection, run.id),
        tuple(read_labels(connection, run.id).values()),
        read_reviews(connection, [run.id]).get(run.id),
    )


def read_reviews(connection: sa.Connection, ids: Collection[str]) -> dict[str, Review]:
    found = select_among(connection, reviews.c.run_id, ids, reviews.c.body)
    return {run_id: Review.model_validate_json(body) for run_id, body in found if body}


def read_run(body: str, feedback_body: str | None = None, review_body: str | None = None) -> Run:
    review = Review.model_validate_json(review_body) if review_body else None
    return _judged(Run.model_validate_json(body), feedback_body, review)


def _judged(run: Run, feedback_body: str | None, review: Review | None) -> Run:
    if feedback_body:
        return run.replace(outcome=Outcome.model_validate_json(feedback_body))
    return with_review(run, review)


def read_steps(connection: sa.Connection, run_id: str) -> tuple[tuple[Step, Assessment], ...]:
    query = sa.select(steps.c.body, steps.c.assessment).where(steps.c.run_id == run_id)
    return tuple(
        (Step.model_validate_json(body), Assessment.model_validate_json(assessment))
        for body, assessment in connection.execute(query)
    )


def read_labels(connection: sa.Connection, run_id: str) -> dict[int, Label]:
    """By id, oldest first."""
    query = sa.select(labels).where(labels.c.run_id == run_id).order_by(labels.c.id)
    return {
        row["id"]: Label.model_validate(dict(row)) for row in connection.execute(query).mappings()
    }


def _abandon_passed_over(connection: sa.Connection, changed: Sequence[Run]) -> None:
    """A paused run waits until a later run of its conversation has stopped."""
    stopped = [run for run in changed if run.conversation_id and run.status != "running"]
    stopped.sort(key=lambda run: run.started_ns or 0)
    began = {(run.app, run.conversation_id): run.started_ns or 0 for run in stopped}
    for part in among(runs.c.conversation_id, {conversation or "" for _, conversation in began}):
        for body in connection.scalars(sa.select(runs.c.body).where(_PAUSED, part)).all():
            run = read_run(body)
            if run.ended_ns and run.ended_ns < began.get((run.app, run.conversation_id), 0):
                abandon(connection, [body])


def _write(
    connection: sa.Connection, changed: Sequence[Run], starts: Mapping[str, int] | None = None
) -> None:
    """`starts` keeps in their place the runs that state no start of their own."""
    ids, now = [run.id for run in changed], time.time_ns()
    given = dict(select_among(connection, feedback.c.run_id, ids, feedback.c.body))
    reviewed = read_reviews(connection, ids)
    judged = [
        _judged(run, given.get(run.id), reviewed.get(run.id)).replace(
            started_ns=starts[run.id] if starts else run.started_ns or now
        )
        for run in changed
    ]
    rows = [
        {**_columns(seen, reviewed.get(run.id), now), "body": _body(run)}
        for run, seen in zip(changed, judged, strict=True)
    ]
    execute_each(connection, _WRITE_RUN, rows)
    facets.write(connection, judged, partial(read_whole, connection))


def _body(run: Run) -> str:
    return run.model_dump_json(exclude_defaults=True)


def _columns(run: Run, review: Review | None, now: int) -> dict[str, Any]:
    first = run.attempts[0].outcome if run.attempts else None
    return {
        "id": run.id,
        "app": run.app,
        "conversation_id": run.conversation_id,
        "status": run.status,
        "success": run.outcome and run.outcome.success,
        "risk": NO_RISK if run.risk is None else run.risk,
        "recovery": recovery_result(run),
        "started_ns": run.started_ns,
        "stored_ns": now,
        "written_ns": now,
        "cut_short": first is not None and first.source == "alarm",
        "draw": int.from_bytes(hashlib.blake2b(run.id.encode(), digest_size=7).digest()),
        "words": search.words_of(run, review),
    }
