"""Keeps a store within its age and size."""

import time
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from riskwake.store import rows, sqlite
from riskwake.store.database import Database, is_sqlite, lock, select_among
from riskwake.store.schema import (
    arrivals,
    external_ids,
    facets,
    feedback,
    labels,
    outbox,
    runs,
    spans,
    steps,
)

_AT_ONCE = 20
_EXPIRED_AT_ONCE = 200
_HOUR = 3600
_LEFTOVER_SECONDS = {"stepless": _HOUR, "feedback": 7 * 24 * _HOUR, "alerts": 7 * 24 * _HOUR}
RUNNING_SECONDS = 24 * _HOUR
_PAUSED_SECONDS = 7 * 24 * _HOUR

_WAITING = sa.exists().where(arrivals.c.run_id == runs.c.id, arrivals.c.waiting)
_STEPLESS = sa.select(arrivals.c.run_id).where(
    ~arrivals.c.waiting,
    ~sa.exists().where(runs.c.id == arrivals.c.run_id),
    ~sa.exists().where(feedback.c.run_id == arrivals.c.run_id),
)


def prune(database: Database, max_bytes: int, max_age: float | None) -> int:
    deleted = 0
    if max_age is not None:
        deleted = _delete_all(database, _deletable(max_age).where(runs.c.stored_ns < _ago(max_age)))
    with database.reading() as connection:
        used = used_bytes(connection)
    # Spans that held no step go before any run does.
    if used > max_bytes and _delete_all(database, _STEPLESS):
        with database.reading() as connection:
            used = used_bytes(connection)
    while used > max_bytes:
        with database.writing() as connection:
            if not (ids := _locked(connection, _deletable(_PAUSED_SECONDS).limit(_AT_ONCE))):
                break
            if not is_sqlite(connection):
                used -= _row_bytes(connection, ids)
            rows.delete_runs(connection, ids)
            if is_sqlite(connection):
                used = sqlite.used_bytes(connection)
        deleted += len(ids)
    return deleted


def _deletable(paused_for: float) -> sa.Select[Any]:
    """Oldest first. An open run stays, or its later steps would make a run that looks whole."""
    closed = sa.or_(
        runs.c.status.in_(["ended", "abandoned"]),
        sa.and_(runs.c.status == "paused", _unwritten(paused_for)),
    )
    unlabelled = ~sa.exists().where(labels.c.run_id == runs.c.id)
    return sa.select(runs.c.id).where(closed, ~_WAITING, unlabelled).order_by(runs.c.stored_ns)


def used_bytes(connection: sa.Connection) -> int:
    """PostgreSQL's files do not shrink when rows go, so there it is the size of the records."""
    return sqlite.used_bytes(connection) if is_sqlite(connection) else _row_bytes(connection)


def _row_bytes(connection: sa.Connection, ids: Sequence[str] | None = None) -> int:
    total = 0
    for key in (runs.c.id, steps.c.run_id, spans.c.run_id, facets.c.run_id):
        sizes = (sa.func.coalesce(sa.func.pg_column_size(c), 0) for c in key.table.columns)
        query = sa.select(*(sa.func.sum(size) for size in sizes))
        found = connection.execute(query if ids is None else query.where(key.in_(ids))).one()
        total += sum(size or 0 for size in found)
    return total


def tidy(database: Database) -> None:
    """Deletes old alerts and what never became a run, and abandons runs whose process died."""
    old = {name: _ago(seconds) for name, seconds in _LEFTOVER_SECONDS.items()}
    _adopt_stray_feedback(database)
    _delete_all(database, _STEPLESS.where(arrivals.c.touched_ns < old["stepless"]))
    unclaimed = sa.select(feedback.c.run_id).where(
        feedback.c.given_ns < old["feedback"], ~sa.exists().where(runs.c.id == feedback.c.run_id)
    )
    _delete_all(database, unclaimed)
    with database.writing() as connection:
        connection.execute(outbox.delete().where(outbox.c.created_ns < old["alerts"]))
    # A run that comes as spans ends by silence. If this one's process lives, it writes it again.
    unheard = sa.select(runs.c.body).where(
        sa.text("status = 'running'"), _unwritten(RUNNING_SECONDS), ~_WAITING
    )
    with database.reading() as connection:
        bodies = connection.scalars(unheard.limit(_EXPIRED_AT_ONCE)).all()
    with database.writing() as connection:
        rows.abandon(connection, bodies)


def _adopt_stray_feedback(database: Database) -> None:
    """Feedback by an external id misses a run that is written at the same instant."""
    stray = sa.select(external_ids.c.run_id).where(
        external_ids.c.id == feedback.c.run_id, ~sa.exists().where(runs.c.id == feedback.c.run_id)
    )
    with database.reading() as connection:
        ids = connection.scalars(stray.limit(_EXPIRED_AT_ONCE)).all()
    with database.writing() as connection:
        lock(connection, ids)
        bodies = select_among(connection, runs.c.id, ids, runs.c.body)
        adopted = rows.adopt_feedback(connection, [rows.read_run(body) for _, body in bodies])
        rows.refresh(connection, adopted)


def _delete_all(database: Database, query: sa.Select[Any]) -> int:
    """In short transactions, so that writers get their turn."""
    deleted = 0
    while True:
        with database.reading() as connection:
            ids = connection.scalars(query.limit(_EXPIRED_AT_ONCE)).all()
        if not ids:
            return deleted
        with database.writing() as connection:
            lock(connection, ids)
            ids = connection.scalars(query.where(query.selected_columns[0].in_(ids))).all()
            rows.delete_runs(connection, ids)
        deleted += len(ids)


def _locked(connection: sa.Connection, query: sa.Select[Any]) -> Sequence[str]:
    """The ids that the query still finds once nobody else is writing to them."""
    ids = connection.scalars(query).all()
    lock(connection, ids)
    return [run_id for run_id in connection.scalars(query) if run_id in ids]


def _unwritten(seconds: float) -> sa.ColumnElement[bool]:
    return runs.c.written_ns.between(1, _ago(seconds))


def _ago(seconds: float) -> int:
    return max(0, time.time_ns() - int(seconds * 1e9))
