"""MLflow 3's traces, as `Trace.to_json` writes them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from riskwake.formats.dialects.values import items, mapping
from riskwake.formats.otlp import json
from riskwake.formats.otlp.span import EXTERNAL_ID, Span
from riskwake.model.errors import InputError


def recognises(record: Mapping[str, Any]) -> bool:
    return "info" in record and "spans" in mapping(record.get("data"))


def spans(record: Mapping[str, Any]) -> Iterator[Span]:
    info = mapping(record["info"])
    known = {
        EXTERNAL_ID: info.get("trace_id") or info.get("request_id"),
        "session.id": mapping(info.get("trace_metadata")).get("mlflow.trace.session"),
    }
    for span in map(mapping, items(record["data"]["spans"])):
        if "context" in span:
            raise InputError("is a trace of MLflow 2; load it with MLflow 3, and save it again")
        # It is OTLP's JSON, but for attributes, which are plain objects.
        bare = json.span_of(
            {**span, "attributes": None, "events": None, "links": None}, mapping(info.get("tags"))
        )
        events = map(mapping, items(span.get("events")))
        yield replace(
            bare,
            attributes={**known, **mapping(span.get("attributes"))},
            events=[(str(each.get("name")), mapping(each.get("attributes"))) for each in events],
        )
