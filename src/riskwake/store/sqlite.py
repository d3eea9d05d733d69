"""SQLite set up for several processes at once."""

import sqlite3
import time
from pathlib import Path
from typing import cast

import sqlalchemy as sa

from riskwake.model.errors import StoreError
from riskwake.store.location import DEFAULT_PATH

BUSY_SECONDS = 30


def connect(path: Path) -> sa.Engine:
    if path.is_dir():
        raise StoreError(f"it is a folder; name a file, like {path / DEFAULT_PATH.name}")
    if not path.exists():
        _create_private(path)
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(path)),
        connect_args={"timeout": BUSY_SECONDS, "isolation_level": None},
        max_overflow=-1,
        hide_parameters=True,  # they hold message text, and errors get logged
    )
    sa.event.listen(engine, "connect", _configure)
    sa.event.listen(engine, "begin", _begin)
    return engine


def driver(connection: sa.Connection) -> sqlite3.Connection:
    """For the statements of every write, on which SQLAlchemy spends more time than SQLite does."""
    return cast(sqlite3.Connection, connection.connection.dbapi_connection)


def used_bytes(connection: sa.Connection) -> int:
    query = (
        "SELECT (page_count - freelist_count) * page_size "
        "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
    )
    return int(connection.exec_driver_sql(query).scalar_one())


def _create_private(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if path.parent.name == DEFAULT_PATH.parent.name:
        (path.parent / ".gitignore").write_text("*\n")
    path.touch(mode=0o600)


def _configure(connection: sqlite3.Connection, _record: object) -> None:
    # Switching to WAL ignores the busy timeout, so processes that start together must retry.
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    connection.execute("PRAGMA synchronous = FULL")  # a span is acknowledged once it is on disk
    connection.execute("PRAGMA journal_size_limit = 8388608")


def _begin(connection: sa.Connection) -> None:
    # A read that turns into a write fails at once if another process wrote in between.
    writing = connection.get_execution_options().get("writing")
    driver(connection).execute("BEGIN IMMEDIATE" if writing else "BEGIN")
