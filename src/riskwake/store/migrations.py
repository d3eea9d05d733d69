"""Brings any store up to the present schema. A released migration never changes."""

import sqlalchemy as sa

from riskwake.model.errors import StoreError
from riskwake.store.database import Database, lock

# Names in braces are what SQLite and PostgreSQL spell differently. What follows from a run's
# record needs no statement to fill it: `backfill` derives it for each run whose `written_ns` is 0.
MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        """CREATE TABLE runs (
            id TEXT PRIMARY KEY, app TEXT NOT NULL, conversation_id TEXT, status TEXT NOT NULL,
            success BOOLEAN, risk DOUBLE PRECISION NOT NULL, recovery TEXT,
            started_ns BIGINT NOT NULL, stored_ns BIGINT NOT NULL, draw BIGINT NOT NULL,
            words TEXT NOT NULL, body TEXT NOT NULL
        )""",
        # The list's filters are answered from these two alone, without a visit to each row.
        "CREATE INDEX runs_by_start ON runs (started_ns, id, app, status, success, risk, recovery)",
        "CREATE INDEX runs_by_risk ON runs (risk, id, app, status, success, recovery)",
        "CREATE INDEX runs_by_words ON runs (words, id)",
        "CREATE INDEX runs_by_app ON runs (app, started_ns, id, status, success, risk, recovery)",
        "CREATE INDEX runs_by_age ON runs (stored_ns)",
        "CREATE INDEX runs_failed ON runs (app, draw) WHERE NOT success OR recovery = 'repaired'",
        "CREATE INDEX runs_paused ON runs (conversation_id) WHERE status = 'paused'",
        """CREATE TABLE steps (
            run_id TEXT NOT NULL, id TEXT NOT NULL, agent TEXT NOT NULL, assessment TEXT NOT NULL,
            body TEXT NOT NULL, PRIMARY KEY (run_id, id)
        )""",
        "CREATE INDEX steps_by_agent ON steps (agent, run_id)",
        """CREATE TABLE feedback (
            run_id TEXT PRIMARY KEY, success BOOLEAN NOT NULL, given_ns BIGINT NOT NULL,
            body TEXT NOT NULL
        )""",
        """CREATE TABLE labels (
            id {serial} PRIMARY KEY, run_id TEXT NOT NULL, step_id TEXT NOT NULL,
            says TEXT NOT NULL, origin TEXT NOT NULL
        )""",
        "CREATE INDEX labels_by_run ON labels (run_id)",
        """CREATE TABLE arrivals (
            run_id TEXT PRIMARY KEY, waiting BOOLEAN NOT NULL, watched BOOLEAN NOT NULL,
            touched_ns BIGINT NOT NULL, body TEXT NOT NULL
        )""",
        "CREATE INDEX arrivals_waiting ON arrivals (touched_ns) WHERE waiting",
        """CREATE TABLE spans (
            run_id TEXT NOT NULL, id TEXT NOT NULL, body TEXT, PRIMARY KEY (run_id, id)
        )""",
        "CREATE TABLE traces (id TEXT PRIMARY KEY, run_id TEXT NOT NULL)",
        "CREATE INDEX traces_by_run ON traces (run_id)",
        "CREATE TABLE profiles (id TEXT PRIMARY KEY, body {bytes} NOT NULL)",
        """CREATE TABLE fits (
            app TEXT NOT NULL, profile_id TEXT NOT NULL, fitted_ns BIGINT NOT NULL,
            body TEXT NOT NULL, PRIMARY KEY (app, profile_id)
        )""",
        """CREATE TABLE activations (
            id {serial} PRIMARY KEY, app TEXT NOT NULL, profile_id TEXT NOT NULL
        )""",
        """CREATE TABLE outbox (
            id TEXT NOT NULL, destination TEXT NOT NULL, topic TEXT NOT NULL,
            created_ns BIGINT NOT NULL, due_ns BIGINT, tries INTEGER NOT NULL, body TEXT NOT NULL,
            PRIMARY KEY (destination, id)
        )""",
        "CREATE INDEX outbox_by_age ON outbox (destination, created_ns)",
        "CREATE INDEX outbox_due ON outbox (destination, due_ns) WHERE due_ns IS NOT NULL",
    ),
    (
        "ALTER TABLE runs ADD COLUMN written_ns BIGINT NOT NULL DEFAULT 0",
        "ALTER TABLE runs ADD COLUMN cut_short BOOLEAN NOT NULL DEFAULT FALSE",
        "DROP INDEX runs_failed",
        """CREATE INDEX runs_failed ON runs (app, draw)
            WHERE NOT success OR recovery IN ('repaired', 'unchecked')""",
        "CREATE INDEX runs_pending ON runs (started_ns) WHERE written_ns = 0",
        "CREATE INDEX runs_running ON runs (written_ns) WHERE status = 'running'",
        """CREATE INDEX runs_by_conversation ON runs (conversation_id, started_ns)
            WHERE conversation_id IS NOT NULL""",
        """CREATE TABLE external_ids (
            id TEXT NOT NULL, run_id TEXT NOT NULL, PRIMARY KEY (id, run_id)
        ) {clustered}""",
        "CREATE INDEX external_ids_by_run ON external_ids (run_id)",
        """CREATE TABLE facets (
            run_id TEXT NOT NULL, facet TEXT NOT NULL, value TEXT NOT NULL, app TEXT NOT NULL,
            started_ns BIGINT, failure TEXT, repaired BOOLEAN NOT NULL,
            PRIMARY KEY (run_id, facet, value)
        ) {clustered}""",
        "CREATE INDEX facets_by_value ON facets (facet, app, value, started_ns)",
        """CREATE INDEX facets_failed ON facets (app, facet, value, started_ns, failure, repaired)
            WHERE failure IS NOT NULL""",
        """CREATE TABLE reviews (
            run_id TEXT PRIMARY KEY, app TEXT NOT NULL, selection TEXT NOT NULL, due_ns BIGINT,
            tries INTEGER NOT NULL, asked_ns BIGINT, tokens BIGINT NOT NULL, failed BOOLEAN,
            kind TEXT, person_failed BOOLEAN, body TEXT
        )""",
        "CREATE INDEX reviews_due ON reviews (due_ns) WHERE due_ns IS NOT NULL",
        "CREATE INDEX reviews_by_age ON reviews (asked_ns)",
        "CREATE INDEX reviews_by_app ON reviews (app, asked_ns)",
        "CREATE TABLE probes (id TEXT PRIMARY KEY, body {bytes} NOT NULL)",
        """CREATE TABLE leases (
            run_id TEXT PRIMARY KEY, app TEXT NOT NULL, machine TEXT, pid BIGINT NOT NULL,
            expires_ns BIGINT NOT NULL
        )""",
        """CREATE TABLE late_records (
            run_id TEXT PRIMARY KEY, ended_ns BIGINT NOT NULL, body {bytes}, refusal TEXT
        )""",
        "CREATE INDEX late_records_by_age ON late_records (ended_ns)",
        """CREATE TABLE fit_jobs (
            app TEXT PRIMARY KEY, started_ns BIGINT NOT NULL, touched_ns BIGINT NOT NULL, error TEXT
        )""",
    ),
)
_TYPES = {
    "sqlite": {"serial": "INTEGER", "bytes": "BLOB", "clustered": "WITHOUT ROWID"},
    "postgresql": {"serial": "BIGSERIAL", "bytes": "BYTEA", "clustered": ""},
}


def open_database(url: str, *, create: bool) -> Database:
    database = Database(url, create=create)
    with database.reading() as connection:
        version = _version(connection)
        if not (version or create) and sa.inspect(connection).get_table_names():
            raise StoreError("the database has other tables, and none of riskwake's")
    if version < len(MIGRATIONS):
        with database.writing() as connection:
            lock(connection, ["schema"])
            _migrate(connection)
    return database


def _version(connection: sa.Connection) -> int:
    if not sa.inspect(connection).has_table("riskwake_schema"):
        return 0
    found: int = connection.scalar(sa.text("SELECT max(version) FROM riskwake_schema")) or 0
    if found > len(MIGRATIONS):
        raise StoreError(f"its schema version {found} is newer than this riskwake; upgrade it")
    return found


def _migrate(connection: sa.Connection) -> None:
    """Runs inside the caller's write transaction, so a failure leaves the store as it was."""
    connection.exec_driver_sql("CREATE TABLE IF NOT EXISTS riskwake_schema (version INTEGER)")
    for done in range(_version(connection), len(MIGRATIONS)):
        for statement in MIGRATIONS[done]:
            connection.exec_driver_sql(statement.format(**_TYPES[connection.dialect.name]))
        connection.exec_driver_sql(f"INSERT INTO riskwake_schema VALUES ({done + 1})")
