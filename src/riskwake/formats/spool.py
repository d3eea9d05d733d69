"""Holds what a file's spans say on disk, until it is known which run each is of."""

import pickle
import sqlite3
from collections.abc import Iterable
from typing import Any

from riskwake.model.errors import InputError


class Spool:
    """Values by key, in a temporary database that only this process can reach."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(
            "PRAGMA journal_mode = OFF; CREATE TABLE held (key, value);"
            "CREATE INDEX by_key ON held (key);"
        )

    def add(self, key: str, value: Any) -> None:
        try:
            self._database.execute("INSERT INTO held VALUES (?, ?)", (key, pickle.dumps(value)))
        except sqlite3.OperationalError as error:
            raise InputError(f"no temporary file can be written ({error}); set TMPDIR") from None

    def get(self, keys: Iterable[str], at_most: int = -1) -> list[Any]:
        """Under each key, in the order in which they came."""
        query = "SELECT value FROM held WHERE key = ? ORDER BY rowid LIMIT ?"
        rows = (row for key in keys for row in self._database.execute(query, (key, at_most)))
        return [pickle.loads(value) for (value,) in rows]

    def close(self) -> None:
        self._database.close()
