"""Reads the runs in a file, whatever kind it is."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from riskwake.formats.documents import Document, documents, open_bytes
from riskwake.formats.otlp import console, json
from riskwake.formats.otlp.span import Span
from riskwake.formats.run_file import decode_run
from riskwake.model.errors import InputError
from riskwake.model.recording import Recording

_CONTROL = re.compile(rb"[\x01-\x08\x0c\x10\x12]")


def read_recordings(path: Path) -> Iterator[Recording]:
    """Streams a run file's runs: those before a bad one are yielded before the error."""
    with open_bytes(path) as stream:
        if _is_protobuf(stream.peek(512)):
            from riskwake.formats.span_file import protobuf_spans

            yield from _from_spans(path, protobuf_spans(stream))
            return
        items = (item for whole in documents(stream, str(path)) for item in _items(whole))
        if (first := next(items, None)) is None:
            raise InputError(f"{path}: holds no runs")
        if json.is_request(first.value) or console.is_span(first.value):
            yield from _from_spans(path, _spans(chain([first], items)))
        else:
            yield from map(decode_run, chain([first], items))


def _is_protobuf(head: bytes) -> bool:
    """A request may open with a newline's byte as JSON may, but control bytes soon follow."""
    if head[:1] != b"\n":
        return head[:1] < b"\x08" and head[4:5] == b"\n"  # behind its length
    return head[1:2] != b"\0" and bool(_CONTROL.search(head[:512]))


def _items(document: Document) -> Iterator[Document]:
    if isinstance(document.value, list):
        for index, value in enumerate(document.value):
            yield Document(f"{document.place}, item {index}", value)
    else:
        yield document


def _spans(items: Iterable[Document]) -> Iterator[Span]:
    for place, value in items:
        try:
            if console.is_span(value):
                yield console.decode(value)
            elif json.is_request(value) or value == {}:
                yield from json.spans_in(value)
            else:
                raise InputError("holds no spans, though the file began with some")
        except InputError as error:
            raise InputError(f"{place}: {error}") from None


def _from_spans(path: Path, spans: Iterable[Span]) -> list[Recording]:
    from riskwake.formats.span_file import recordings_of

    try:
        return recordings_of(spans)
    except InputError as error:
        named = str(error).startswith(f"{path}, line")
        raise InputError(error if named else f"{path}: {error}") from None
