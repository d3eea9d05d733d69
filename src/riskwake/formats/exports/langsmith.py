"""LangSmith's runs, flat or with their children inside."""

from collections.abc import Iterator, Mapping
from typing import Any

from riskwake.formats.dialects import langsmith
from riskwake.formats.dialects.values import first, items, mapping, payload
from riskwake.formats.exports import fields
from riskwake.formats.otlp.span import EXTERNAL_ID, Span
from riskwake.model.errors import InputError

_UUID_LENGTH = 36


def recognises(record: Mapping[str, Any]) -> bool:
    return "run_type" in record and "id" in record


def spans(record: Mapping[str, Any]) -> Iterator[Span]:
    waiting = [record]
    for run in waiting:
        trace = _trace_of(run)
        yield _span(run, trace)
        above = {"trace_id": trace, "parent_run_id": run.get("id")}
        waiting += [{**mapping(child), **above} for child in items(run.get("child_runs"))]


def _trace_of(run: Mapping[str, Any]) -> Any:
    if trace := run.get("trace_id"):
        return trace
    if not run.get("parent_run_id"):
        return run.get("id")
    if not (order := run.get("dotted_order")):
        raise InputError("is a LangSmith run with no `trace_id`; export that field too")
    return str(order).partition(".")[0][-_UUID_LENGTH:]


def _span(run: Mapping[str, Any], trace: Any) -> Span:
    extra = mapping(payload(run.get("extra")))
    metadata = mapping(payload(extra.get("metadata") or run.get("metadata")))
    parameters = mapping(extra.get("invocation_params"))
    attributes = {
        EXTERNAL_ID: trace,
        langsmith.KIND: run.get("run_type"),
        langsmith.INPUT: run.get("inputs"),
        langsmith.OUTPUT: run.get("outputs"),
        langsmith.TAGS: payload(run.get("tags")),
        **{langsmith.METADATA + key: value for key, value in metadata.items()},
        "gen_ai.request.model": first(parameters, "model", "model_name"),
        "gen_ai.tool.definitions": parameters.get("tools"),
        "gen_ai.tool.call.id": extra.get("tool_call_id"),
        "gen_ai.usage.input_tokens": run.get("prompt_tokens") or None,
        "gen_ai.usage.output_tokens": run.get("completion_tokens") or None,
    }
    return Span(
        fields.trace_id(trace),
        fields.span_id(run.get("id")),
        fields.span_id(run.get("parent_run_id")),
        str(run.get("name") or ""),
        *fields.times(run.get("start_time"), run.get("end_time")),
        attributes,
        {"service.name": run.get("session_name")},
        str(run["error"]) if run.get("error") else None,
    )
