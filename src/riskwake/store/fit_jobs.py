"""Which apps are being fitted, so that every replica and every page knows."""

import time
from typing import NamedTuple

import sqlalchemy as sa

from riskwake.store.database import Database, lock, upsert
from riskwake.store.schema import fit_jobs

HEARTBEAT_SECONDS = 5
_DEAD_AFTER_NS = 12 * HEARTBEAT_SECONDS * 10**9
_WRITE_JOB = upsert(fit_jobs, "started_ns", "touched_ns", "error")


class FitJob(NamedTuple):
    started_ns: int
    error: str | None
    """None while it runs. A job that succeeds leaves only its profile."""


class FitJobs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, app: str) -> FitJob | None:
        with self._database.reading() as connection:
            return _read(connection, app)

    def begin(self, app: str) -> bool:
        """False if the app is being fitted already."""
        with self._database.writing() as connection:
            lock(connection, [f"fit of {app}"])
            if (job := _read(connection, app)) and job.error is None:
                return False
            now = time.time_ns()
            row = {"app": app, "started_ns": now, "touched_ns": now, "error": None}
            connection.execute(_WRITE_JOB, row)
            return True

    def heartbeat(self, app: str) -> None:
        self._change(app, fit_jobs.update().values(touched_ns=time.time_ns()))

    def end(self, app: str, error: str | None = None) -> None:
        self._change(app, fit_jobs.update().values(error=error) if error else fit_jobs.delete())

    def _change(self, app: str, change: sa.Update | sa.Delete) -> None:
        with self._database.writing() as connection:
            connection.execute(change.where(fit_jobs.c.app == app))


def _read(connection: sa.Connection, app: str) -> FitJob | None:
    row = connection.execute(sa.select(fit_jobs).where(fit_jobs.c.app == app)).first()
    if row is None:
        return None
    dead = time.time_ns() - row.touched_ns > _DEAD_AFTER_NS
    return FitJob(row.started_ns, row.error or ("its server stopped" if dead else None))
