"""Transactions on either database, and the little SQL that they need spelled by hand."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import sqlalchemy as sa

from riskwake.model.errors import StoreError
from riskwake.store import postgresql, sqlite
from riskwake.store.forking import gate
from riskwake.store.location import is_postgresql, sqlite_path

_PARAMETERS_AT_ONCE = 5000
_FULL_LOCKED_OR_READ_ONLY = sa.exc.OperationalError, sa.exc.InternalError, sqlite3.OperationalError


class Database:
    """Safe to share between threads, and to open from several processes."""

    def __init__(self, url: str, *, create: bool) -> None:
        self.write_failed = False
        self.idle_seconds: float | None = None
        """How long a writer may sit idle before PostgreSQL ends it, and frees its locks."""
        if is_postgresql(url):
            self.name = postgresql.public_name(url)
            self._engine = postgresql.connect(url)
        else:
            path = sqlite_path(url)
            self.name = str(path)
            if not create and not path.exists():
                raise StoreError(
                    f"no store at {path}; run a watched app first, or name one with --store"
                )
            with self._naming_errors():
                self._engine = sqlite.connect(path)

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """All reads in the block see one state."""
        with self._connected() as connection:
            if not is_sqlite(connection):
                connection.execution_options(isolation_level="REPEATABLE READ")
            with connection.begin():
                yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        with self._connected() as connection:
            try:
                with connection.execution_options(writing=True).begin():
                    if self.idle_seconds and not is_sqlite(connection):
                        postgresql.limit_idleness(connection, self.idle_seconds)
                    yield connection
            except _FULL_LOCKED_OR_READ_ONLY:
                self.write_failed = True
                raise

    @contextmanager
    def _connected(self) -> Iterator[sa.Connection]:
        unforked = gate.using(self._engine) if self._engine.name == "sqlite" else nullcontext()
        with self._naming_errors(), unforked, self._engine.connect() as connection:
            yield connection

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.SQLAlchemyError, sqlite3.Error, OSError, StoreError) as error:
            # PostgreSQL's further lines quote the row, and so its text.
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise StoreError(f"store {self.name}: {cause}") from error


def is_sqlite(connection: sa.Connection) -> bool:
    return connection.dialect.name == "sqlite"


def lock(connection: sa.Connection, keys: Iterable[str]) -> None:
    """Makes a write wait for others that hold these keys. SQLite has one writer anyway."""
    if not is_sqlite(connection):
        postgresql.lock(connection, keys)


def upsert(table: sa.Table, *changing: str) -> sa.TextClause:
    """Inserts a row, or else updates its `changing` columns."""
    names = table.columns.keys()
    changes = ", ".join(f"{name} = excluded.{name}" for name in changing)
    return sa.text(
        f"INSERT INTO {table.name} ({', '.join(names)}) "
        f"VALUES ({', '.join(f':{name}' for name in names)}) "
        f"ON CONFLICT ({', '.join(table.primary_key.columns.keys())}) "
        + (f"DO UPDATE SET {changes}" if changing else "DO NOTHING")
    )


def execute_each(
    connection: sa.Connection, statement: sa.Executable, rows: Sequence[dict[str, Any]]
) -> None:
    if rows and is_sqlite(connection) and isinstance(statement, sa.TextClause):
        sqlite.driver(connection).executemany(statement.text, rows)  # which reads `:name` itself
    elif rows:
        connection.execute(statement, rows)


def among(column: sa.Column[Any], values: Collection[str]) -> Iterator[sa.ColumnElement[bool]]:
    """`column IN values`, in as many parts as the limit on parameters needs."""
    return map(column.in_, _parts(values))


def _parts(values: Collection[str]) -> Iterator[list[str]]:
    listed = list(values)
    for start in range(0, len(listed), _PARAMETERS_AT_ONCE):
        yield listed[start : start + _PARAMETERS_AT_ONCE]


def select_among(
    connection: sa.Connection, key: sa.Column[Any], values: Collection[str], *columns: Any
) -> list[Any]:
    """Tuples of `key` and `columns`, where it is one of the values. A boolean may be 0 or 1."""
    names = ", ".join([column.name for column in (key, *columns)])
    return _execute_among(connection, f"SELECT {names} FROM {key.table.name}", key, values)


def delete_among(connection: sa.Connection, key: sa.Column[Any], values: Collection[str]) -> None:
    _execute_among(connection, f"DELETE FROM {key.table.name}", key, values)


def _execute_among(
    connection: sa.Connection, statement: str, key: sa.Column[Any], values: Collection[str]
) -> list[Any]:
    found: list[Any] = []
    for part in _parts(values):
        if is_sqlite(connection):
            text = f"{statement} WHERE {key.name} IN ({','.join('?' * len(part))})"
            found += sqlite.driver(connection).execute(text, part)
        else:
            text = f"{statement} WHERE {key.name} IN ({','.join(['%s'] * len(part))})"
            result = connection.exec_driver_sql(text, tuple(part))
            found += result.all() if result.returns_rows else ()
    return found


def distinct(
    connection: sa.Connection, column: sa.Column[Any], limit: int, *where: sa.ColumnElement[bool]
) -> Sequence[str]:
    """Hops through the index from one value to the next, where DISTINCT would read it all."""
    first = sa.select(sa.func.min(column).label("value")).where(*where)
    values = first.cte("hops", recursive=True)
    values = values.union_all(
        sa.select(first.where(column > values.c.value).scalar_subquery()).where(
            values.c.value.is_not(None)
        )
    )
    query = sa.select(values.c.value).where(values.c.value.is_not(None))
    return connection.scalars(query.limit(limit)).all()
