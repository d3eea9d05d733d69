"""Which store to use. Free of SQLAlchemy, so that `watch` can check its argument cheaply."""

import os
import re
from contextlib import suppress
from pathlib import Path

from riskwake.model.errors import InputError
from riskwake.util.environment import setting, tidied
from riskwake.util.extras import require_extra

DEFAULT_PATH = Path(".riskwake/runs.db")
DEFAULT_MAX_MB = 1024
_SQLITE, _POSTGRESQL = "sqlite:///", "postgresql://"
# An app's own URL may name a driver. Ours is used all the same.
_SQLITE_URL = re.compile(r"sqlite3?(\+\w+)?:///", re.IGNORECASE)
_POSTGRESQL_URL = re.compile(r"postgres(ql)?(\+\w+)?://", re.IGNORECASE)
_OTHER_URL = re.compile(
    r"[^/\\]{2,}://|(sqlite|postgres)[\w+]*:|(host|dbname|user)=", re.IGNORECASE
)


def store_url(given: str | os.PathLike[str] | None = None) -> str:
    """The URL of the store given by URL or path, else of RISKWAKE_STORE, else of the default."""
    url = tidied(os.fspath(given or "")) or setting("RISKWAKE_STORE") or str(DEFAULT_PATH)
    if scheme := _POSTGRESQL_URL.match(url):
        require_extra("cluster", "a PostgreSQL store", "psycopg")
        return _POSTGRESQL + url[scheme.end() :]
    scheme = _SQLITE_URL.match(url)
    written = url[scheme.end() :] if scheme else url
    if written in ("", ":memory:"):
        raise InputError("the store needs a file, as in sqlite:///path/to/runs.db")
    path = Path(written)
    with suppress(RuntimeError):  # there is no such user, so it is a file's name
        path = path.expanduser()
    if not os.path.isfile(path):  # noqa: PTH113, as `Path.is_file` can raise
        _check_new(written)
    # Absolute, since the app may change directory before the first write.
    return _SQLITE + str(path.absolute())


def is_postgresql(url: str) -> bool:
    return bool(_POSTGRESQL_URL.match(url))


def sqlite_path(url: str) -> Path:
    return Path(url.removeprefix(_SQLITE))


def store_exists(url: str) -> bool:
    with suppress(OSError):
        return is_postgresql(url) or sqlite_path(url).exists()
    return False


def max_bytes() -> int:
    megabytes = setting("RISKWAKE_STORE_MAX_MB") or str(DEFAULT_MAX_MB)
    if not megabytes.isdecimal() or int(megabytes) < 1:
        raise InputError(
            f"RISKWAKE_STORE_MAX_MB must be a whole number above 0, in digits, not {megabytes!r}"
        )
    return int(megabytes) * 2**20


def _check_new(path: str) -> None:
    """Much that was never meant as a file's name would be a valid one."""
    if start := _OTHER_URL.match(path):  # the rest may hold a password
        raise InputError(
            f"a store is a path, {_SQLITE}PATH (three slashes) or {_POSTGRESQL}…, not {start[0]}…"
        )
    if re.search(r"[\x00-\x1f]", path):
        raise InputError(f"the store's path {path!r} holds a control character; write \\ as /")
    if os.name != "nt" and re.match(r"[A-Za-z]:[\\/]", path):
        raise InputError(f"the store's path {path} is for Windows, and this is not Windows")
