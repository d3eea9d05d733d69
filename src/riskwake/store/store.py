"""Reads and writes runs, and leads to all else that is stored."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

import sqlalchemy as sa

from riskwake.model.assessment import Assessment
from riskwake.model.label import Label
from riskwake.model.recording import StoredRun
from riskwake.model.run import Outcome, Run
from riskwake.model.step import Step
from riskwake.store import backfill, lookup, retention, reused_ids, rows
from riskwake.store.arrivals import Arrivals
from riskwake.store.catalogue import Catalogue
from riskwake.store.causes import Period, period
from riskwake.store.database import lock
from riskwake.store.filters import RunFilter, conditions
from riskwake.store.health import Health
from riskwake.store.labels import Labels
from riskwake.store.late_records import LateRecords
from riskwake.store.leases import Leases
from riskwake.store.migrations import open_database
from riskwake.store.outbox import Outbox
from riskwake.store.profiles import Profiles
from riskwake.store.reviews import Reviews
from riskwake.store.schema import arrivals, runs


class Store:
    """Safe to share between threads, and to open from several processes."""

    def __init__(self, url: str, *, create: bool = True, idle_seconds: float | None = None) -> None:
        self._database = open_database(url, create=create)
        self._database.idle_seconds = idle_seconds
        self.name = self._database.name
        """Where it is, without any password."""
        self.catalogue = Catalogue(self._database)
        self.labels = Labels(self._database)
        self.profiles = Profiles(self._database)
        self.reviews = Reviews(self._database)
        self.leases = Leases(self._database)
        self.late_records = LateRecords(self._database)
        self.outbox = Outbox(self._database)
        self._health = Health(self._database)
        self.backfill()

    def close(self) -> None:
        self._database.close()

    def ping(self) -> None:
        """Raises StoreError unless the store can be read and written."""
        self._health.check()

    def write(
        self,
        changed: Sequence[Run] = (),
        scored: Sequence[tuple[str, Step, Assessment]] = (),
        labelled: Sequence[tuple[str, Label]] = (),
    ) -> None:
        """Writes runs, and steps and labels by run id, in one transaction."""
        with self._database.writing() as connection:
            lock(connection, {run.id for run in changed} | _ids(scored, labelled))
            if ids := reused_ids.make_way(connection, changed):
                changed = [run.replace(id=ids.get(run.id, run.id)) for run in changed]
                scored = [(ids.get(each, each), step, scores) for each, step, scores in scored]
                labelled = [(ids.get(each, each), label) for each, label in labelled]
            rows.write_steps(connection, scored)
            rows.write_labels(connection, labelled)
            rows.write_runs(connection, changed)
            rows.refresh(connection, _ids(scored, labelled) - {run.id for run in changed})

    def give_feedback(self, run_id: str, outcome: Outcome | None) -> None:
        """Overrules the run's outcome, or with None stops. The run need not be stored yet."""
        with self._database.writing() as connection:
            run_id = lookup.resolve(connection, run_id)
            lock(connection, [run_id])
            rows.write_feedback(connection, run_id, outcome)
            rows.refresh(connection, [run_id])

    def judged_run(self, name: str, app: str | None = None) -> str | None:
        """The run that feedback on this id is about. `app` tells apart threads of one id."""
        with self._database.reading() as connection:
            return lookup.judged(connection, [name], app).get(name)

    @contextmanager
    def arrivals(self) -> Iterator[Arrivals]:
        """One transaction in which spans are taken in. They are durable when the block ends."""
        with self._database.writing() as connection:
            yield Arrivals(connection)

    def silent_runs(self, since_ns: int, limit: int, *, watched: bool) -> Sequence[str]:
        """Runs that wait for spans, and have had none since that moment."""
        query = sa.select(arrivals.c.run_id).where(
            sa.text("waiting"), arrivals.c.watched == watched, arrivals.c.touched_ns < since_ns
        )
        with self._database.reading() as connection:
            return connection.scalars(query.limit(limit)).all()

    def load(self, run_id: str) -> StoredRun | None:
        with self._database.reading() as connection:
            query = rows.RUNS_WITH_FEEDBACK.where(runs.c.id == lookup.resolve(connection, run_id))
            row = connection.execute(query).first()
            return row and rows.read_whole(connection, rows.read_run(*row))

    def runs(
        self,
        *,
        app: str | None = None,
        success: bool | None = None,
        id_prefix: str | None = None,
        paused_in: str | None = None,
        metadata: Sequence[str] = (),
        limit: int | None = None,
    ) -> list[Run]:
        """Newest first. `paused_in` is a conversation's id, and `metadata` holds KEY=VALUE."""
        query = rows.RUNS_WITH_FEEDBACK.order_by(runs.c.started_ns.desc()).limit(limit)
        if app is not None:
            query = query.where(runs.c.app == app)
        if success is not None:
            query = query.where(runs.c.success == success)
        if id_prefix is not None:
            query = query.where(runs.c.id.startswith(id_prefix, autoescape=True))
        if paused_in is not None:
            query = query.where(runs.c.conversation_id == paused_in, sa.text("status = 'paused'"))
        with self._database.reading() as connection:
            query = query.where(*conditions(connection, RunFilter(metadata=list(metadata))))
            return [rows.read_run(*row) for row in connection.execute(query)]

    def causes(self, app: str, since: str) -> AbstractContextManager[Period]:
        """`since` is a length of time, such as `7d`."""
        return period(self._database, app, since)

    def delete(self, run_id: str) -> bool:
        """Deletes all that is kept of a run, and says whether there was one."""
        with self._database.writing() as connection:
            run_id = lookup.resolve(connection, run_id)
            lock(connection, [run_id])
            found = connection.scalar(sa.select(runs.c.id).where(runs.c.id == run_id))
            rows.delete_runs(connection, [run_id])
        return found is not None

    def prune(self, max_bytes: int, max_age: float | None = None) -> int:
        """Deletes runs older than `max_age` seconds, then the oldest until the store fits.

        Labelled runs and open ones stay. Says how many went.
        """
        return retention.prune(self._database, max_bytes, max_age)

    def backfill(self, seconds: float = 1) -> bool:
        """Indexes runs of an earlier release for about this long. Says whether all are done."""
        return backfill.work(self._database, seconds)

    def tidy(self) -> None:
        retention.tidy(self._database)
        self.late_records.expire()

    def used_bytes(self) -> int:
        with self._database.reading() as connection:
            return retention.used_bytes(connection)


def _ids(
    scored: Sequence[tuple[str, Step, Assessment]], labelled: Sequence[tuple[str, Label]]
) -> set[str]:
    return {run_id for run_id, _, _ in scored} | {run_id for run_id, _ in labelled}
