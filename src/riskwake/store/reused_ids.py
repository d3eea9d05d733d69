"""Keeps apart runs that a caller gave one id. The id means the newest; the others get a suffix."""

import logging
from collections.abc import Sequence

import sqlalchemy as sa

from riskwake.formats.run_ids import superseded
from riskwake.model.run import Run
from riskwake.store import rows
from riskwake.store.database import delete_among, select_among
from riskwake.store.schema import (
    arrivals,
    external_ids,
    facets,
    feedback,
    labels,
    reviews,
    runs,
    steps,
    traces,
)


def make_way(connection: sa.Connection, changed: Sequence[Run]) -> dict[str, str]:
    """Where an id is reused, renames the older run. Returns the new ids of any among these."""
    by_id, renamed = {run.id: run for run in changed}, {}
    for run_id, started_ns, body in select_among(
        connection, runs.c.id, by_id, runs.c.started_ns, runs.c.body
    ):
        run = by_id[run_id]
        if started_ns == run.started_ns or select_among(connection, traces.c.id, [run_id]):
            continue  # it is the same run, perhaps as foreign spans tell it
        if _is_earlier(stored := rows.read_run(body), run):
            set_aside(connection, stored)
        elif _is_earlier(run, stored):
            renamed[run_id] = superseded(run_id, run.started_ns)
    return renamed


def set_aside(connection: sa.Connection, run: Run) -> Run:
    """The keys of its spans stay, so that a resend is still known for one."""
    moved = run.replace(id=superseded(run.id, run.started_ns))
    rows.delete_runs(connection, [moved.id])
    for table in (steps, labels, feedback, reviews, arrivals):
        connection.execute(table.update().where(table.c.run_id == run.id).values(run_id=moved.id))
    for key in (runs.c.id, facets.c.run_id, external_ids.c.run_id):
        delete_among(connection, key, [run.id])
    rows.write_runs(connection, [moved])
    logging.getLogger("riskwake").warning(
        "the run id %r was used again; the earlier run is now %r", run.id, moved.id
    )
    return moved


def _is_earlier(one: Run, other: Run) -> bool:
    """A run that is known only by its steps has no attempts, and perhaps no true start."""
    if not (one.attempts and other.attempts and one.started_ns and other.started_ns):
        return False
    return one.started_ns < other.started_ns
