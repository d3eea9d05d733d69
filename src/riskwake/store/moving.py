"""Copies one store into another, whole."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing

import sqlalchemy as sa

from riskwake.model.errors import StoreError
from riskwake.store.database import is_sqlite
from riskwake.store.migrations import open_database
from riskwake.store.schema import metadata

_ROWS_AT_ONCE = 1000


def move(
    source_url: str, target_url: str, track: Callable[[Sequence[sa.Table]], Iterable[sa.Table]]
) -> dict[str, int]:
    """Copies one moment's state in one transaction, and returns each table's rows."""
    with (
        closing(open_database(source_url, create=False)) as source,
        closing(open_database(target_url, create=True)) as target,
    ):
        with target.reading() as connection:
            if any(_count(connection, table) for table in metadata.sorted_tables):
                raise StoreError(f"{target.name} is not empty; name a new database")
        with source.reading() as reading, target.writing() as writing:
            return {t.name: _copy(t, reading, writing) for t in track(metadata.sorted_tables)}


def _copy(table: sa.Table, reading: sa.Connection, writing: sa.Connection) -> int:
    rows = reading.execute(table.select().execution_options(yield_per=_ROWS_AT_ONCE))
    for part in rows.mappings().partitions():
        writing.execute(table.insert(), [dict(row) for row in part])
    if table.autoincrement_column is not None and not is_sqlite(writing):
        # The rows came with their ids, so the sequence has not moved.
        sequence = sa.func.pg_get_serial_sequence(table.name, table.autoincrement_column.name)
        writing.execute(
            sa.select(sa.func.setval(sequence, sa.func.max(table.autoincrement_column)))
        )
    return _count(writing, table)


def _count(connection: sa.Connection, table: sa.Table) -> int:
    return connection.execute(sa.select(sa.func.count()).select_from(table)).scalar_one()
