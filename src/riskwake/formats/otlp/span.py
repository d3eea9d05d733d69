"""A span as any encoding gives it. Ids are lower-case hex."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from riskwake.model.errors import InputError

MAX_SPANS_AT_ONCE = 100_000
# A parsed value takes some 70 bytes however few it came in, so size alone does not bound memory.
MAX_VALUES_AT_ONCE = 4_000_000
STATUS_ERROR = 2
SCOPE = "otel.scope.name"
"""Among a span's resource: the library that made it."""
LOG_RECORD = "riskwake.log_record"
"""Marks a span that stands for a log record, which is its one event."""
EXTERNAL_ID = "riskwake.external_id"
"""Of an exported span: the id that the exporting tool shows for its run."""
_EPOCH = datetime.fromtimestamp(0, UTC)

Attributes = Mapping[str, Any]


class TooLarge(InputError):
    """A batch is past a limit, and must be split."""


@dataclass(slots=True)
class Span:
    trace_id: str
    id: str
    parent_id: str = ""
    name: str = ""
    started_ns: int = 0
    ended_ns: int = 0
    attributes: Attributes = field(default_factory=dict)
    resource: Attributes = field(default_factory=dict)
    error: str | None = None
    """The status message, if the status is an error."""
    links: Sequence[tuple[str, str]] = ()
    """Trace and span ids."""
    events: Sequence[tuple[str, Attributes]] = ()


def valid_ids(trace_id: str, span_id: str) -> bool:
    are_set = trace_id != "0" * 32 and span_id != "0" * 16
    return are_set and len(trace_id) == 32 and len(span_id) == 16


def scoped(resource: Attributes, scope: str) -> Attributes:
    return {**resource, SCOPE: scope} if scope else resource


def nanoseconds(moment: str) -> int:
    """Of an ISO time, which is UTC unless it says otherwise."""
    parsed = datetime.fromisoformat(moment)
    since = parsed.replace(tzinfo=parsed.tzinfo or UTC) - _EPOCH
    return since // timedelta(microseconds=1) * 1000


def check_count(spans: int) -> None:
    """Also for resources and scopes, each of which should hold a span."""
    if spans > MAX_SPANS_AT_ONCE:
        raise TooLarge(f"a batch may hold at most {MAX_SPANS_AT_ONCE:,} spans")


def check_values(values: int) -> None:
    if values > MAX_VALUES_AT_ONCE:
        raise TooLarge("the batch holds too many values; send fewer spans at once")
