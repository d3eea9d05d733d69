"""Which process is recovering which run, so that another can tell when it has died."""

import os
import sys
import time
from functools import cache
from pathlib import Path

import sqlalchemy as sa

from riskwake.store.database import Database, lock, upsert
from riskwake.store.schema import leases

LEASE_SECONDS = 60
_HOLD = upsert(leases, "app", "machine", "pid", "expires_ns")


class Leases:
    def __init__(self, database: Database) -> None:
        self._database = database

    def hold(self, run_id: str, app: str) -> None:
        with self._database.writing() as connection:
            connection.execute(_HOLD, {"run_id": run_id, "app": app, **_ours()})

    def renew(self, run_ids: list[str]) -> None:
        with self._database.writing() as connection:
            connection.execute(leases.update().where(leases.c.run_id.in_(run_ids)).values(_ours()))

    def release(self, run_id: str) -> None:
        with self._database.writing() as connection:
            connection.execute(leases.delete().where(leases.c.run_id == run_id))

    def take_lapsed(self, app: str | None = None) -> list[str]:
        """The runs whose process has died. They are now this one's, until it releases them."""
        query = sa.select(leases) if app is None else sa.select(leases).where(leases.c.app == app)
        with self._database.reading() as connection:
            lapsed = [row for row in connection.execute(query) if _has_lapsed(row)]
        taken = []
        for row in lapsed:
            unchanged = leases.c.run_id == row.run_id, leases.c.expires_ns == row.expires_ns
            with self._database.writing() as connection:
                lock(connection, [row.run_id])
                if connection.execute(leases.update().where(*unchanged).values(_ours())).rowcount:
                    taken.append(row.run_id)
        return taken


def _ours() -> dict[str, object]:
    expires_ns = time.time_ns() + LEASE_SECONDS * 10**9
    return {"machine": _machine(), "pid": os.getpid(), "expires_ns": expires_ns}


def _has_lapsed(row: sa.Row[tuple[object, ...]]) -> bool:
    is_here = row.machine is not None and row.machine == _machine()
    return row.expires_ns < time.time_ns() or (is_here and not Path(f"/proc/{row.pid}").exists())


@cache
def _machine() -> str | None:
    """Equal for processes that can see each other's ids. Elsewhere a lease must run out."""
    if sys.platform != "linux":
        return None
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {Path('/proc/self/ns/pid').readlink()} {os.getuid()}"
    except OSError:
        return None
