"""Finds runs among many."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from riskwake.formats.run_ids import superseded
from riskwake.model.errors import InputError
from riskwake.model.run import Run
from riskwake.store import lookup, rows
from riskwake.store.arrivals import Progress
from riskwake.store.database import Database, distinct, select_among
from riskwake.store.filters import STANDINGS, Standing, conditions
from riskwake.store.filters import RunFilter as RunFilter
from riskwake.store.schema import arrivals, runs, steps, traces

MAX_NAMES = 200


class Page(NamedTuple):
    runs: list[Run]
    next: str | None


class Catalogue:
    def __init__(self, database: Database) -> None:
        self._database = database

    def page(self, wanted: RunFilter) -> Page:
        """Pages follow a key, not an offset, so runs that arrive meanwhile shift nothing."""
        key = runs.c.risk if wanted.sort == "riskiest" else runs.c.started_ns
        query = sa.select(key, runs.c.id).order_by(key.desc(), runs.c.id.desc())
        if wanted.after is not None:
            query = query.where(sa.tuple_(key, runs.c.id) < _cursor(wanted))
        with self._database.reading() as connection:
            query = query.where(*conditions(connection, wanted)).limit(wanted.limit + 1)
            found = connection.execute(query).all()
            ids = [run_id for _, run_id in found[: wanted.limit]]
            bodies = connection.execute(rows.RUNS_WITH_FEEDBACK.where(runs.c.id.in_(ids)))
            by_id = {run.id: run for run in (rows.read_run(*row) for row in bodies)}
        last = found[wanted.limit - 1] if len(found) > wanted.limit else None
        return Page([by_id[i] for i in ids], None if last is None else f"{last[0]!r}_{last[1]}")

    def step_counts(self, run_ids: Sequence[str]) -> dict[str, int]:
        query = sa.select(steps.c.run_id, sa.func.count()).where(steps.c.run_id.in_(run_ids))
        with self._database.reading() as connection:
            return {row[0]: row[1] for row in connection.execute(query.group_by(steps.c.run_id))}

    def apps(self) -> Sequence[str]:
        return self._distinct(runs.c.app)

    def agents(self) -> Sequence[str]:
        return self._distinct(steps.c.agent)

    def count(self, app: str, standing: Standing) -> int:
        query = sa.select(sa.func.count()).where(runs.c.app == app, STANDINGS[standing])
        with self._database.reading() as connection:
            return connection.scalar(query) or 0

    def spans_received(self, run_id: str) -> int:
        with self._database.reading() as connection:
            known_as = [lookup.resolve(connection, run_id)]
            found = select_among(connection, arrivals.c.run_id, known_as, arrivals.c.body)
        return sum(Progress.model_validate_json(body).spans for _, body in found)

    def earlier_runs(self, run_id: str) -> Sequence[str]:
        """The ids of the last few runs that had this id before, newest first."""
        indexed = runs.c.id.between(superseded(run_id, 0), superseded(run_id, 10**19 - 1))
        query = sa.select(runs.c.id, runs.c.started_ns).where(indexed).order_by(runs.c.id.desc())
        with self._database.reading() as connection:
            found = connection.execute(query.limit(5)).all()
        return [each for each, started_ns in found if each == superseded(run_id, started_ns)]

    def writes_directly(self, app: str) -> bool:
        """Whether the app's newest run was written by the app itself, and not taken in as spans."""
        newest = sa.select(runs.c.id).where(runs.c.app == app).order_by(runs.c.started_ns.desc())
        its = sa.select(arrivals.c.body).where(arrivals.c.run_id.in_(newest.limit(1)))
        with self._database.reading() as connection:
            progress = Progress.model_validate_json(connection.scalar(its) or "{}")
        return not (progress.spans or progress.reported_ns)

    def has_spans(self) -> bool:
        with self._database.reading() as connection:
            return connection.scalar(sa.select(traces.c.id).limit(1)) is not None

    def _distinct(self, column: sa.Column[Any]) -> Sequence[str]:
        with self._database.reading() as connection:
            return distinct(connection, column, MAX_NAMES)


def _cursor(wanted: RunFilter) -> tuple[float, str]:
    number, _, run_id = (wanted.after or "").partition("_")
    try:
        value = float(number) if wanted.sort == "riskiest" else int(number)
        if abs(value) < 2**63 and run_id and "\0" not in run_id:
            return value, run_id
    except ValueError:
        pass
    raise InputError("after: is not the `next` of a page in this order")
