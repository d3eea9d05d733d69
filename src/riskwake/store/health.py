"""Whether the store can take writes. A read succeeds on a full disk, so it does not tell."""

import os
import shutil
import threading
from pathlib import Path

import sqlalchemy as sa

from riskwake.model.errors import StoreError
from riskwake.store.database import Database, is_sqlite, upsert
from riskwake.store.schema import probes

PROBE_BYTES = 2**20
_WRITE = upsert(probes, "body")


class Health:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._probing = threading.Lock()

    def check(self) -> None:
        """Raises StoreError. It writes only when in doubt, so it is cheap to ask often."""
        database = self._database
        with database.reading() as connection:
            connection.execute(sa.select(probes.c.id).limit(1))
            if is_sqlite(connection) and _free_bytes(database.name) < PROBE_BYTES:
                raise StoreError("its disk is full")
        if not database.write_failed:
            return
        if not self._probing.acquire(blocking=False):  # a locked store keeps the probe waiting
            raise StoreError(f"store {database.name}: a write failed, and is being tried again")
        try:
            with database.writing() as connection:
                connection.execute(_WRITE, {"id": "health", "body": os.urandom(PROBE_BYTES)})
            with database.writing() as connection:
                connection.execute(probes.delete())
            database.write_failed = False
        finally:
            self._probing.release()


def _free_bytes(path: str) -> int:
    return shutil.disk_usage(Path(path).parent).free
