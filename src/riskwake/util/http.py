"""What our HTTP requests share, whether they go to a server or to a webhook."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

if TYPE_CHECKING:
    import httpx

_MAX_WAIT_SECONDS = 3600.0


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        named = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return named and url.isprintable() and " " not in url


def client() -> "httpx.Client":
    return _client(os.getpid())  # a connection must not cross a fork


@cache
def _client(process: int) -> "httpx.Client":
    import logging

    import httpx

    # httpx logs each request's URL at INFO. Ours are many, and a webhook's is a secret.
    logging.getLogger("httpx").addFilter(lambda r: not (r.threadName or "").startswith("riskwake-"))
    return httpx.Client()


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a response asks us to wait. OpenAI also has a header in milliseconds."""
    seconds = _asked(headers)
    return None if seconds is None else min(_MAX_WAIT_SECONDS, max(0.0, seconds))


def _asked(headers: Mapping[str, str]) -> float | None:
    from email.utils import parsedate_to_datetime

    for name, per_second in (("retry-after-ms", 1_000), ("retry-after", 1)):
        with suppress(ValueError):
            return float(headers.get(name, "")) / per_second
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time()
    return None
