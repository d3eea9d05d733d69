"""PostgreSQL set up for many writers at once."""

import zlib
from collections.abc import Iterable

import sqlalchemy as sa

from riskwake.model.errors import StoreError

_LOCK_SPACE = 0x7269736B  # "risk", to keep clear of other programs' advisory locks
# Keys share locks, so that the largest batch still fits in the server's table of them.
_LOCKS = 1024
_DEFAULTS = {"connect_timeout": "10", "tcp_user_timeout": "30000", "application_name": "riskwake"}


def connect(url: str) -> sa.Engine:
    parsed = _parse(url).set(drivername="postgresql+psycopg")
    return sa.create_engine(
        parsed.update_query_dict({k: v for k, v in _DEFAULTS.items() if k not in parsed.query}),
        pool_pre_ping=True,
        connect_args={"prepare_threshold": None},  # a pooler may change the session between uses
        hide_parameters=True,  # they hold message text, and errors get logged
    )


def public_name(url: str) -> str:
    """The URL without its password, wherever that was given."""
    return _parse(url).set(query={}).render_as_string(hide_password=True)


def lock(connection: sa.Connection, keys: Iterable[str]) -> None:
    """Held until the transaction ends."""
    slots = sorted({zlib.crc32(key.encode()) % _LOCKS for key in keys})
    query = "SELECT pg_advisory_xact_lock(:space, slot) FROM unnest(CAST(:slots AS int[])) AS slot"
    connection.execute(sa.text(query), {"space": _LOCK_SPACE, "slots": slots})


def limit_idleness(connection: sa.Connection, seconds: float) -> None:
    """For this transaction alone. A pooler refuses it as an option, and shares sessions."""
    connection.exec_driver_sql(
        f"SET LOCAL idle_in_transaction_session_timeout = {seconds * 1000:.0f}"
    )


def _parse(url: str) -> sa.URL:
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        parsed = None
    if parsed is None or "@" in (parsed.host or ""):
        raise StoreError(
            "the store's URL is not of the form postgresql://USER:PASSWORD@HOST:PORT/DATABASE; "
            "percent-encode any @ in the password"
        )
    return parsed
