"""Giving and withdrawing labels, and the queue of runs that want one."""

from collections.abc import Mapping

import sqlalchemy as sa

from riskwake.model.errors import InputError
from riskwake.model.label import Label
from riskwake.model.run import Run
from riskwake.store import rows
from riskwake.store.database import Database, lock, select_among
from riskwake.store.schema import labels, runs, steps
from riskwake.store.versions import require_version, version_of

_DECIDED = sa.exists().where(
    labels.c.run_id == runs.c.id, labels.c.says == "decisive", labels.c.origin == "person"
)
# A run whose re-run stands failed first. Leaving those out would calibrate on the hopeless alone.
_FAILED_FIRST = sa.text("(NOT success OR recovery IN ('repaired', 'unchecked'))")
# Nobody knows how an attempt that the alarm cut short would have ended.
_WANTING = (_FAILED_FIRST, ~runs.c.cut_short, runs.c.status == "ended", runs.c.risk >= 0, ~_DECIDED)


def labels_version(given: Mapping[int, Label]) -> str:
    """Of people's labels alone, since others arrive in the background and overrule none."""
    return version_of([(n, e.step_id, e.says) for n, e in given.items() if e.origin == "person"])


class Labels:
    """A write with `expected` raises `Changed` unless that is still the `labels_version`."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, run_id: str, label: Label, expected: str | None = None) -> int:
        """Returns its id. Labels are never overwritten: the newest counts."""
        step = sa.select(steps.c.id).where(steps.c.run_id == run_id, steps.c.id == label.step_id)
        with self._database.writing() as connection:
            _claim(connection, run_id, expected)
            if connection.scalar(step) is None:
                raise InputError(
                    f"the run has no step {label.step_id!r}; give the `id` of one of its `steps`, "
                    "not an index"
                )
            added = labels.insert().values(run_id=run_id, **label.model_dump())
            label_id = int(connection.execute(added.returning(labels.c.id)).scalar_one())
            rows.refresh(connection, [run_id])
        return label_id

    def remove(self, run_id: str, label_id: int, expected: str | None = None) -> bool:
        given = labels.delete().where(labels.c.run_id == run_id, labels.c.id == label_id)
        with self._database.writing() as connection:
            _claim(connection, run_id, expected)
            removed = connection.execute(given).rowcount > 0
            rows.refresh(connection, [run_id])
        return removed

    def of(self, run_id: str) -> dict[int, Label]:
        """By id, oldest first."""
        with self._database.reading() as connection:
            return rows.read_labels(connection, run_id)

    def queue(self, app: str, skip: int = 0) -> tuple[str | None, int]:
        """The next failed run whose decisive step no person has named, and how many there are.

        The order is a hash of the id, so it owes nothing to how risky or how easy a run is.
        """
        wanting = sa.select(runs.c.id).where(runs.c.app == app, *_WANTING)
        with self._database.reading() as connection:
            return (
                connection.scalar(wanting.order_by(runs.c.draw).offset(skip).limit(1)),
                connection.scalar(wanting.with_only_columns(sa.func.count(runs.c.draw))) or 0,
            )

    def labelled(self, app: str, limit: int) -> list[tuple[Run, list[Label]]]:
        """The newest runs that have any label, each with its labels, oldest first."""
        query = rows.RUNS_WITH_FEEDBACK.where(
            runs.c.id.in_(sa.select(labels.c.run_id)), runs.c.app == app
        )
        with self._database.reading() as connection:
            newest = connection.execute(query.order_by(runs.c.started_ns.desc()).limit(limit))
            found: dict[str, tuple[Run, list[Label]]] = {
                run.id: (run, []) for run in (rows.read_run(*row) for row in newest)
            }
            columns = labels.c.id, labels.c.step_id, labels.c.says, labels.c.origin
            given = select_among(connection, labels.c.run_id, found, *columns)
        for run_id, _, step_id, says, origin in sorted(given):
            found[run_id][1].append(Label(step_id=step_id, says=says, origin=origin))
        return list(found.values())


def _claim(connection: sa.Connection, run_id: str, expected: str | None) -> None:
    lock(connection, [run_id])
    version = labels_version(rows.read_labels(connection, run_id))
    require_version(version, expected, "the run's labels")
