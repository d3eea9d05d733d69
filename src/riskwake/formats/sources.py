"""Tells what kind of record a document is, by its content, and has it read.

A new source is a module with `recognises`, and `spans` or `runs`, and a place in a list here.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from riskwake.formats import span_file, tables
from riskwake.formats.dialects import chat, values
from riskwake.formats.dialects.values import first, mapping
from riskwake.formats.documents import TOO_DEEP, Document, Reader, too_deep
from riskwake.formats.exports import jaeger, langfuse, langsmith, mlflow, phoenix, plain_spans
from riskwake.formats.otlp import json
from riskwake.formats.reports import Reading
from riskwake.formats.run_file import decode_run
from riskwake.formats.streams import errors_at
from riskwake.formats.transcripts import atif, chat_log, swe_agent, tau, who_and_when
from riskwake.formats.transcripts.steps import UNREAD
from riskwake.model.errors import InputError
from riskwake.model.recording import Recording

_SPANS = (json, jaeger, mlflow, phoenix, langsmith, langfuse, plain_spans)
_TRANSCRIPTS = (atif, tau, swe_agent, who_and_when, chat_log)
_PAGES = ("data", "runs", "spans", "traces", "results", "items")
_METRICS = ("resourceMetrics", "resource_metrics")
_EXPORT_COLUMNS = ("contexttraceid", "runtype", "parentobservationid", "bookmarked")
_SCORES = "seems to hold scores and no runs; give it to `riskwake import` with --scores"
# A key that gives a file away, and what to do about it.
_LOOKALIKES = {
    "eval_cases": "seems to be a set of test cases; import the traces of running them",
    "localEndpoint": "seems to be Zipkin's JSON; export the spans as OTLP",
    "format": "is no file of runs; a profile is given with --profile",
    "columns": 'holds a table\'s columns; have pandas write it with orient="records"',
    "context.span_id": "is a row of Phoenix's with no `context.trace_id`",
    "choices": "seems to be a model's reply alone; log the request's `messages` beside it",
    "custom_id": "seems to be a batch's replies alone; put each request's `body` beside its reply",
    **dict.fromkeys(
        ("score", "dataType", "data_type", "annotator_kind", "feedback_source"), _SCORES
    ),
}


def records(reader: Reader) -> Iterator[Document]:
    """A file's documents, or the rows of an export that was saved as CSV."""
    if reader.is_json():
        return iter(reader)
    place = f"{reader.name}, line {reader.line}"
    opening = reader.opening()
    if rows := tables.rows(reader, lambda names: any(name in _EXPORT_COLUMNS for name in names)):
        return rows
    raise InputError(
        f"{place}: is not JSON, nor an export of LangSmith, Langfuse or Phoenix as CSV: "
        f"it begins {opening!r}. A table of scores goes with --scores"
    )


def is_run(record: Any) -> bool:
    """Of a run file, even if it is a faulty one."""
    if not isinstance(record, dict) or atif.recognises(record):
        return False
    if {"run_id", "steps"} <= record.keys():
        return True
    resembles = record.keys() & {"steps", "version"} and record.keys().isdisjoint(_LOOKALIKES)
    return bool(resembles) and _source_of(record) is None


def read(
    documents: Iterable[Document], file: str, unread: Counter[str]
) -> Iterator[Recording | Reading]:
    for place, record, _ in _with_conversations(documents):
        with errors_at(place):
            converted = list(_convert(record, file))
        for each in converted:
            if isinstance(each, dict):
                unread.update(each.pop(UNREAD, ()))
                yield decode_run(Document(place, each))
            else:
                yield each


def _convert(record: Any, file: str) -> Iterator[dict[str, Any] | Reading]:
    if record == {} or (isinstance(record, dict) and record.keys() & _METRICS):
        return  # one file exporter, or one console, often serves all three signals
    if (source := _source_of(record)) in _TRANSCRIPTS:
        if too_deep(record):
            raise InputError(TOO_DEEP)
        yield from source.runs(record, file)
    elif source is not None:
        known = {key: value for key, value in record.items() if value == value}  # pandas writes NaN
        yield from span_file.readings(source.spans(known))
    elif (page := _page(record)) is not None:
        for each in page:
            yield from _convert({"messages": each} if isinstance(each, list) else each, file)
    else:
        raise InputError(_unknown(record))


def _source_of(record: Any) -> Any:
    sources = (*_SPANS, *_TRANSCRIPTS) if isinstance(record, dict) else ()
    return next((source for source in sources if source.recognises(record)), None)


def _page(record: Any) -> Sequence[Any] | None:
    """The records in an API's answer."""
    listed = first(mapping(record), *_PAGES)
    return listed if isinstance(listed, list) and not too_deep(listed[:1]) else None


def _with_conversations(documents: Iterable[Document]) -> Iterator[Document]:
    """Bare messages make a conversation: those of one list, or else of one thread or file."""
    gathered: dict[str | None, Document] = {}
    within = None
    for document in documents:
        if document.within != within:
            yield from gathered.values()
            gathered, within = {}, document.within
        value = document.value
        if isinstance(value, list) and not chat.is_message(value):
            yield document._replace(value={"messages": value})
        elif (chat.is_message(value) or gathered) and not _stands_alone(value):
            thread = values.name(first(mapping(value), *chat_log.THREADS))
            known = {"conversation_id": thread} if thread else {}
            new = Document(within or document.place, {"messages": [], **known})
            gathered.setdefault(thread, new).value["messages"].append(value)
        else:
            yield document
    yield from gathered.values()


def _stands_alone(value: Any) -> bool:
    return "role" not in mapping(value) and _source_of(value) is not None


def _unknown(record: Any) -> str:
    if not isinstance(record, dict):
        return "should be an object"
    if advice := next((text for key, text in _LOOKALIKES.items() if key in record), None):
        return advice
    keys = ", ".join(repr(key[:30]) for key in list(record)[:6])
    return (
        f"is an object with the keys {keys}, of no kind that riskwake reads (docs/importing.md); "
        "rewrite it as an object with `messages`, or with `run_id` and `steps`"
    )
