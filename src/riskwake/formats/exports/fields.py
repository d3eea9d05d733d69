"""Ids and times, as exports write them."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from riskwake.formats.dialects import values
from riskwake.formats.otlp.span import nanoseconds
from riskwake.formats.tables import plain_name
from riskwake.model.errors import InputError

_HEX = re.compile(r"[0-9a-f]+")
_AFTER_1973 = 10**17  # in nanoseconds


def plain(record: Mapping[str, Any]) -> dict[str, Any]:
    """One tool spells a field `traceId` in its API and `trace_id` in its files."""
    return {plain_name(key): value for key, value in record.items() if value not in (None, "")}


def trace_id(given: Any) -> str:
    return _hex(given, 32)


def span_id(given: Any) -> str:
    return _hex(given, 16)


def times(start: Any, end: Any) -> tuple[int, int]:
    started_ns = _time(start)
    return started_ns, _time(end) or started_ns


def _hex(given: Any, length: int) -> str:
    """The id itself where OpenTelemetry could have made it, and else its digest."""
    if type(given) is int and 0 < given < 16**length:  # as the SDK holds it
        return f"{given:0{length}x}"
    if not (name := values.name(given)):
        return ""
    digits = name.lower().removeprefix("0x").removeprefix("tr-").replace("-", "")
    if len(digits) == length and _HEX.fullmatch(digits):
        return digits
    return hashlib.blake2b(name.encode(), digest_size=length // 2).hexdigest()


def _time(given: Any) -> int:
    """ISO, or a count since 1970 in whichever unit makes it recent."""
    if not given:
        return 0
    if (count := values.number(given)) is not None and count >= 0:
        scale = next((10**n for n in (0, 3, 6) if count * 10**n >= _AFTER_1973), 10**9)
        return given * scale if isinstance(given, int) else int(count * scale)
    try:
        return max(0, nanoseconds(given.removesuffix(" UTC")))
    except (AttributeError, ValueError, OverflowError):
        raise InputError(
            f"the time {str(given)[:40]!r} should be as in 2026-01-31T12:00:00Z"
        ) from None
