"""Brings any store up to the present schema. A released migration never changes."""

import sqlalchemy as sa

from riskwake.model.errors import StoreError

# `{serial}` is the one thing that SQLite and PostgreSQL spell differently.
MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        """CREATE TABLE runs (
            id TEXT PRIMARY KEY, app TEXT NOT NULL, conversation_id TEXT, status TEXT NOT NULL,
            success BOOLEAN, risk DOUBLE PRECISION, started_ns BIGINT NOT NULL, body TEXT NOT NULL
        )""",
        "CREATE INDEX runs_by_start ON runs (started_ns)",
        "CREATE INDEX runs_by_app ON runs (app, started_ns)",
        "CREATE INDEX runs_paused ON runs (conversation_id) WHERE status = 'paused'",
        """CREATE TABLE steps (
            run_id TEXT NOT NULL, id TEXT NOT NULL, body TEXT NOT NULL, assessment TEXT,
            PRIMARY KEY (run_id, id)
        )""",
        """CREATE TABLE feedback (
            run_id TEXT PRIMARY KEY, success BOOLEAN NOT NULL, given_ns BIGINT NOT NULL,
            body TEXT NOT NULL
        )""",
        """CREATE TABLE labels (
            id {serial} PRIMARY KEY, run_id TEXT NOT NULL, step_id TEXT NOT NULL,
            says TEXT NOT NULL, origin TEXT NOT NULL
        )""",
        "CREATE INDEX labels_by_run ON labels (run_id)",
    ),
)


def version(connection: sa.Connection) -> int:
    if not sa.inspect(connection).has_table("riskwake_schema"):
        return 0
    found: int = connection.scalar(sa.text("SELECT max(version) FROM riskwake_schema")) or 0
    if found > len(MIGRATIONS):
        raise StoreError(f"its schema version {found} is newer than this riskwake; upgrade it")
    return found


def migrate(connection: sa.Connection) -> None:
    """Runs inside the caller's write transaction, so a failure leaves the store as it was."""
    serial = "INTEGER" if connection.dialect.name == "sqlite" else "BIGSERIAL"
    connection.exec_driver_sql("CREATE TABLE IF NOT EXISTS riskwake_schema (version INTEGER)")
    for done in range(version(connection), len(MIGRATIONS)):
        for statement in MIGRATIONS[done]:
            connection.exec_driver_sql(statement.format(serial=serial))
        connection.exec_driver_sql(f"INSERT INTO riskwake_schema VALUES ({done + 1})")
