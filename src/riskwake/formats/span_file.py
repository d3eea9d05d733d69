"""The runs in a file of spans."""

import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from riskwake.formats import reports
from riskwake.formats.dialects.observation import Observation
from riskwake.formats.documents import TOO_LARGE
from riskwake.formats.foreign.assembly import NOTHING_TO_SCORE
from riskwake.formats.grouping import RunGrouper
from riskwake.formats.otlp.span import Span
from riskwake.formats.reports import Reading
from riskwake.formats.streams import errors_at
from riskwake.model.errors import InputError
from riskwake.model.limits import MAX_RUN_BYTES
from riskwake.model.recording import Recording
from riskwake.util.faults import log

_CONTROL = re.compile(rb"[\x01-\x08\x0c\x10\x12]")


def is_protobuf(stream: io.BufferedReader) -> bool:
    """A request may open with a newline's byte as JSON may, but control bytes soon follow."""
    head = stream.peek(512)[:512]
    if head[:1] != b"\n":
        return head[:1] < b"\x08" and head[4:5] == b"\n"  # behind its length
    return head[1:2] != b"\0" and bool(_CONTROL.search(head))


def in_protobuf(stream: io.BufferedReader, path: Path) -> Iterator[Reading]:
    from riskwake.formats.otlp import protobuf

    requests = _joined(stream) if stream.peek(1)[:1] == b"\n" else _framed(stream)
    with errors_at(path):
        yield from readings(span for body in requests for span in protobuf.decode(body))


def _framed(stream: io.BufferedReader) -> Iterator[bytes]:
    """The Collector's file: each request behind its length."""
    while head := stream.read(4):
        yield _exactly(stream, int.from_bytes(head))


def _joined(stream: io.BufferedReader) -> Iterator[bytes]:
    """Each resource's spans, which are a request by themselves: a tag, a varint and a body."""
    while head := stream.read(1):
        if head != b"\n":
            raise InputError("not an OTLP trace request in protobuf")
        size = 0
        for shift in range(0, 35, 7):
            head += _exactly(stream, 1)
            size |= (head[-1] & 0x7F) << shift
            if head[-1] < 0x80:
                break
        yield head + _exactly(stream, size)


def _exactly(stream: io.BufferedReader, size: int) -> bytes:
    if size > MAX_RUN_BYTES:
        raise InputError(TOO_LARGE)
    if len(body := stream.read(size)) < size:
        raise InputError("is cut short")
    return body


def readings(spans: Iterable[Span]) -> Iterator[Reading]:
    for number, span in enumerate(spans, 1):
        with errors_at(f"span {number}"):
            yield from reports.read(span)


def recordings_of(spans: Iterable[Span]) -> list[Recording]:
    return list(assemble((("spans", each) for each in readings(spans)), Counter()))


def assemble(found: Iterable[tuple[object, Reading]], unread: Counter[str]) -> Iterator[Recording]:
    """Each comes with its file. A span may be of any run, so all are read before one is whole."""
    files: dict[str, None] = {}
    with closing(RunGrouper()) as grouper:
        for file, reading in found:
            files[str(file)] = None
            grouper.add(reading)
            unread.update(reading.unread if isinstance(reading, Observation) else ())
        runs = 0
        for recording in grouper.recordings():
            runs += 1
            yield recording
    if not runs:
        cause = f"nothing to score: of its {grouper.spans} spans, {NOTHING_TO_SCORE}"
        advice = ". All are roots: export their child runs or observations too"
        raise InputError(f"{', '.join(files)}: {cause}{'' if grouper.children else advice}")
    if grouper.stepless:
        log.warning("traces left out, as they have no step: %d", grouper.stepless)
