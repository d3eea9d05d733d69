"""Derives the columns and facets of runs that an earlier release wrote.

It is no part of the migration, which would then lock a large store for a minute, and be rolled back
each time that a short-lived app exited.
"""

import time

import sqlalchemy as sa

from riskwake.store import rows
from riskwake.store.database import Database, lock
from riskwake.store.schema import runs

PENDING = sa.text("written_ns = 0")
_AT_ONCE = 100
_NEWEST = sa.select(runs.c.id).where(PENDING).order_by(runs.c.started_ns.desc())


def work(database: Database, seconds: float) -> bool:
    """Newest first, in short transactions. Says whether all are done."""
    deadline = time.monotonic() + seconds
    while True:
        with database.reading() as connection:
            ids = connection.scalars(_NEWEST.limit(_AT_ONCE)).all()
        if not ids or time.monotonic() > deadline:
            return not ids
        with database.writing() as connection:
            lock(connection, ids)
            rows.refresh(connection, ids)
