"""What a late repair needs of each run. Whoever takes a record is the only one to have it."""

import time
from typing import NamedTuple

import sqlalchemy as sa

from riskwake.store.database import Database, lock, upsert
from riskwake.store.schema import late_records

MAX_HOURS = 24
_TAKEN = "another repair holds it, or was cut short"
_KEEP = upsert(late_records, "ended_ns", "body", "refusal")


class LateRow(NamedTuple):
    ended_ns: int
    """That of the call which left it."""
    body: bytes | None
    refusal: str | None
    """Why there is no body."""


def oldest_kept_ns() -> int:
    return time.time_ns() - MAX_HOURS * 3600 * 10**9


class LateRecords:
    def __init__(self, database: Database) -> None:
        self._database = database

    def keep(self, run_id: str, row: LateRow) -> None:
        with self._database.writing() as connection:
            lock(connection, [run_id])
            connection.execute(_KEEP, {"run_id": run_id, **row._asdict()})

    def read(self, run_id: str) -> LateRow | None:
        columns = (late_records.c[name] for name in LateRow._fields)
        with self._database.reading() as connection:
            query = sa.select(*columns).where(late_records.c.run_id == run_id)
            row = connection.execute(query).first()
        return None if row is None else LateRow(*row)

    def take(self, run_id: str, ended_ns: int) -> str | None:
        """Says why not, if it is no longer the record that was read."""
        unchanged = late_records.update().where(
            late_records.c.run_id == run_id,
            late_records.c.ended_ns == ended_ns,
            late_records.c.body.is_not(None),
        )
        with self._database.writing() as connection:
            lock(connection, [run_id])
            taken = connection.execute(unchanged.values(body=None, refusal=_TAKEN)).rowcount
        return None if taken else _TAKEN

    def expire(self) -> None:
        with self._database.writing() as connection:
            old = late_records.c.ended_ns < oldest_kept_ns()
            connection.execute(late_records.delete().where(old))
