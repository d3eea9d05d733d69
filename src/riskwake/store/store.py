"""Reads and writes runs."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.sqlite import insert

from riskwake.model.assessment import Assessment
from riskwake.model.errors import StoreError
from riskwake.model.label import Label
from riskwake.model.recording import StoredRun
from riskwake.model.run import Outcome, Run
from riskwake.model.step import Step
from riskwake.store import migrations, sqlite
from riskwake.store.location import sqlite_path
from riskwake.store.schema import feedback, labels, runs, steps

_PRUNE_AT_ONCE = 20


def _upsert(table: sa.Table, *columns: str) -> sa.Insert:
    statement = insert(table)
    changes = {name: statement.excluded[name] for name in columns}
    return statement.on_conflict_do_update(index_elements=table.primary_key, set_=changes)


_WRITE_RUN = _upsert(runs, "status", "success", "risk", "body")
_WRITE_STEP = _upsert(steps, "assessment")  # of two steps with one id, the first stands
_WRITE_FEEDBACK = _upsert(feedback, "success", "given_ns", "body")
_RUNS_WITH_FEEDBACK = sa.select(runs.c.body, feedback.c.body).outerjoin(
    feedback, feedback.c.run_id == runs.c.id
)


class Store:
    """Safe to share between threads, and to open from several processes."""

    def __init__(self, url: str, *, create: bool = True) -> None:
        self._path = sqlite_path(url)
        if not create and not self._path.exists():
            raise StoreError(
                f"no store at {self._path}; run a watched app first, or name one with --store"
            )
        with self._naming_errors():
            self._engine = sqlite.connect(self._path)
        with self._transaction() as connection:
            current = migrations.version(connection) == len(migrations.MIGRATIONS)
        if not current:
            with self._transaction(writing=True) as connection:
                migrations.migrate(connection)

    def close(self) -> None:
        self._engine.dispose()

    def write(
        self,
        changed: Sequence[Run] = (),
        scored: Sequence[tuple[str, Step, Assessment]] = (),
        labelled: Sequence[tuple[str, Label]] = (),
    ) -> None:
        """Writes runs, and steps and labels by run id, in one transaction."""
        step_rows = [
            {
                "run_id": run_id,
                "id": step.id,
                "body": step.model_dump_json(exclude_defaults=True),
                "assessment": assessment.model_dump_json(exclude_defaults=True),
            }
            for run_id, step, assessment in scored
        ]
        label_rows = [{"run_id": run_id, **label.model_dump()} for run_id, label in labelled]
        with self._transaction(writing=True) as connection:
            for statement, rows in (
                (_WRITE_RUN, [_run_row(run) for run in changed]),
                (_WRITE_STEP, step_rows),
                (labels.insert(), label_rows),
            ):
                if rows:
                    connection.execute(statement, rows)

    def give_feedback(self, run_id: str, outcome: Outcome) -> None:
        """Overrules the run's outcome. The run need not be stored yet."""
        row = {"run_id": run_id, "success": outcome.success, "given_ns": time.time_ns()}
        with self._transaction(writing=True) as connection:
            connection.execute(_WRITE_FEEDBACK, {**row, "body": outcome.model_dump_json()})

    def load(self, run_id: str) -> StoredRun | None:
        with self._transaction() as connection:
            row = connection.execute(_RUNS_WITH_FEEDBACK.where(runs.c.id == run_id)).first()
            if row is None:
                return None
            step_rows = connection.execute(
                sa.select(steps.c.body, steps.c.assessment).where(steps.c.run_id == run_id)
            ).all()
            label_rows = connection.execute(
                sa.select(labels).where(labels.c.run_id == run_id).order_by(labels.c.id)
            ).mappings()
            return StoredRun(
                _run(*row),
                tuple(
                    (Step.model_validate_json(body), Assessment.model_validate_json(assessment))
                    for body, assessment in step_rows
                ),
                tuple(Label.model_validate(dict(label)) for label in label_rows),
            )

    def runs(
        self,
        *,
        app: str | None = None,
        success: bool | None = None,
        id_prefix: str | None = None,
        paused_in: str | None = None,
        limit: int | None = None,
    ) -> list[Run]:
        """Newest first. `paused_in` is a conversation's id."""
        query = _RUNS_WITH_FEEDBACK.order_by(runs.c.started_ns.desc()).limit(limit)
        if app is not None:
            query = query.where(runs.c.app == app)
        if success is not None:
            query = query.where(sa.func.coalesce(feedback.c.success, runs.c.success) == success)
        if id_prefix is not None:
            query = query.where(runs.c.id.startswith(id_prefix, autoescape=True))
        if paused_in is not None:
            query = query.where(runs.c.conversation_id == paused_in, sa.text("status = 'paused'"))
        with self._transaction() as connection:
            return [_run(*row) for row in connection.execute(query)]

    def prune(self, max_bytes: int) -> int:
        """Deletes the oldest runs until the store fits, and says how many. Labelled runs stay."""
        oldest = (
            sa.select(runs.c.id)
            .where(~sa.exists().where(labels.c.run_id == runs.c.id))
            .order_by(runs.c.started_ns)
            .limit(_PRUNE_AT_ONCE)
        )
        deleted = 0
        while True:
            with self._transaction(writing=True) as connection:
                if sqlite.used_bytes(connection) <= max_bytes:
                    return deleted
                if not (ids := connection.scalars(oldest).all()):
                    return deleted
                for column in (steps.c.run_id, feedback.c.run_id, runs.c.id):
                    connection.execute(sa.delete(column.table).where(column.in_(ids)))
                deleted += len(ids)

    @contextmanager
    def _transaction(self, *, writing: bool = False) -> Iterator[sa.Connection]:
        with (
            self._naming_errors(),
            self._engine.connect() as connection,
            connection.execution_options(writing=writing).begin(),
        ):
            yield connection

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.SQLAlchemyError, OSError, StoreError) as error:
            raise StoreError(f"store {self._path}: {getattr(error, 'orig', error)}") from error


def _run_row(run: Run) -> dict[str, Any]:
    return {
        "id": run.id,
        "app": run.app,
        "conversation_id": run.conversation_id,
        "status": run.status,
        "success": run.outcome and run.outcome.success,
        "risk": run.risk,
        "started_ns": run.started_ns or time.time_ns(),
        "body": run.model_dump_json(exclude_defaults=True),
    }


def _run(body: str, feedback_body: str | None) -> Run:
    run = Run.model_validate_json(body)
    return run.replace(outcome=Outcome.model_validate_json(feedback_body)) if feedback_body else run
