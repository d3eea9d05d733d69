"""Spans packed for a stream. All of one run go to one shard."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import fields

from riskwake.formats.otlp.span import Span
from riskwake.formats.spans import RUN_ID

SHARDS = 16
_VERSION = 1
_MAX_SPANS = 500
_FIELDS = [field.name for field in fields(Span)]


def shard_of(span: Span) -> int:
    run = str(span.attributes.get(RUN_ID) or span.trace_id)
    return zlib.crc32(run.encode(errors="replace")) % SHARDS


def pack(spans: Sequence[Span]) -> Iterator[tuple[int, bytes]]:
    """Batches, each with its shard."""
    by_shard: defaultdict[int, list[Span]] = defaultdict(list)
    for span in spans:
        by_shard[shard_of(span)].append(span)
    for shard, together in by_shard.items():
        for start in range(0, len(together), _MAX_SPANS):
            yield shard, _encode(together[start : start + _MAX_SPANS])


def _encode(spans: list[Span]) -> bytes:
    # Spans of one sender share their resource, which may be large.
    resources = {id(span.resource): span.resource for span in spans}
    places = {key: place for place, key in enumerate(resources)}
    rows = [
        {name: getattr(span, name) for name in _FIELDS} | {"resource": places[id(span.resource)]}
        for span in spans
    ]
    batch = {"version": _VERSION, "resources": list(resources.values()), "spans": rows}
    return json.dumps(batch, separators=(",", ":")).encode()


def unpack(body: bytes) -> list[Span]:
    batch = json.loads(body)
    if batch["version"] != _VERSION:
        raise ValueError("the batch is from a newer riskwake")
    return [
        Span(
            **row
            | {
                "resource": batch["resources"][row["resource"]],
                "links": list(map(tuple, row["links"])),
                "events": list(map(tuple, row["events"])),
            }
        )
        for row in batch["spans"]
    ]
