"""The exports that no SDK here makes, in the shapes that their makers publish."""

import csv
import gzip
import json
import math
import re
import tracemalloc
from datetime import UTC, datetime
from pathlib import Path

import pytest
from recorded import FOLDER, assert_is_the_run, documents, spans_of

from riskwake.formats.files import read_recordings


def read(value):
    Path("export").write_text(json.dumps(value, indent=1))
    return list(read_recordings(Path("export")))


def observations():
    """Those that Langfuse's server keeps of its SDK's spans."""
    for span in spans_of("langfuse.jsonl"):
        own = {key.removeprefix("langfuse.observation."): v for key, v in span.attributes.items()}
        metadata = {
            k[9:]: json.loads(v)
            for k, v in own.items()
            if k.startswith("metadata.l") and isinstance(v, str)
        }
        times = (datetime.fromtimestamp(ns / 1e9, UTC) for ns in (span.started_ns, span.ended_ns))
        yield {
            "id": span.id,
            "traceId": "order 7",
            "parentObservationId": span.parent_id or None,
            **dict(
                zip(
                    ("startTime", "endTime"),
                    (t.isoformat(timespec="milliseconds") for t in times),
                    strict=True,
                )
            ),
            "name": span.name,
            "type": own["type"].upper(),
            "metadata": json.dumps(metadata),
            "input": own.get("input"),
            "output": own.get("output"),
            "level": own.get("level"),
            "statusMessage": span.error,
            "usageDetails": json.loads(own.get("usage_details", "{}")),
        }


def snake_case(row):
    return {re.sub("([A-Z])", r"_\1", key).lower(): value for key, value in row.items()}


def download(rows):
    bare = [row | {"input": None, "output": None} for row in rows]
    trace = {"id": "order 7", "timestamp": rows[-1]["startTime"], "sessionId": "t1", "tags": ["a"]}
    return {"trace": trace | {"observations": bare}, "observations": rows}


LANGFUSE = {
    "a download": download,
    "the API's trace": lambda rows: {"id": "order 7", "observations": rows},
    "the API's page": lambda rows: {"data": rows, "meta": {"page": 1}},
    "a bucket's rows": lambda rows: list(map(snake_case, rows)),
    "encoded twice": lambda rows: [row | {"input": json.dumps(row["input"])} for row in rows],
}


@pytest.mark.parametrize("form", LANGFUSE)
def test_langfuse(form, caplog):
    (recording,) = read(LANGFUSE[form](list(observations())))
    assert_is_the_run(recording)
    assert (recording.run.external_ids, recording.steps[0].agent) == (("order 7",), "clerk")
    assert caplog.messages == []


def test_langfuse_as_csv_and_before_tools_had_a_type():
    rows = [row | {"usageDetails": json.dumps(row["usageDetails"])} for row in observations()]
    with Path("export.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, rows[0])
        table.writeheader()
        table.writerows(
            row if row["type"] == "GENERATION" else row | {"type": "SPAN"} for row in rows
        )
    (recording,) = read_recordings(Path("export.csv"))
    assert_is_the_run(recording)


def test_an_error_in_one_of_several_roots_fails_the_run_only_if_it_is_the_last():
    rows = [row | {"parentObservationId": None} for row in observations() if row["type"] != "CHAIN"]
    assert read(rows)[0].success is None
    assert read([row for row in rows if row["name"] == "price"])[0].success is False


def test_langsmith_runs_with_their_children_inside():
    runs = documents("langsmith-export.jsonl")
    for run in runs:
        run["child_runs"] = [each for each in runs if each["parent_run_id"] == run["id"]]
        del run["trace_id"], run["dotted_order"]
    (recording,) = read({"runs": runs[:1]})
    assert [recording] == list(read_recordings(FOLDER / "langsmith-export.jsonl.gz"))


def test_phoenix_as_csv_that_a_spreadsheet_saved_with_decimal_commas():
    with gzip.open(FOLDER / "phoenix-frame.csv.gz", "rt", newline="") as file:
        rows = [[re.sub(r"\A(\d+)\.(\d+)\Z", r"\1,\2", c) for c in row] for row in csv.reader(file)]
    with Path("saved.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=";").writerows(rows)
    assert "5,0" in rows[1]
    (recording,) = read_recordings(Path("saved.csv"))
    assert [recording] == list(read_recordings(FOLDER / "phoenix-frame.csv.gz"))


def test_phoenix_rows_with_nan_for_what_is_missing():
    rows = documents("phoenix-frame.jsonl")
    gaps = [{key: math.nan if cell is None else cell for key, cell in row.items()} for row in rows]
    assert read(gaps) == read(rows)


@pytest.mark.parametrize("as_id", [str, lambda digits: int(digits or "0", 16) or None])
def test_spans_that_were_dumped_by_hand(as_id):
    rows = [
        {"trace_id": as_id(span.trace_id), "span_id": as_id(span.id), "name": span.name}
        | {"parent_span_id": as_id(span.parent_id), "attributes": span.attributes}
        | {"start_time": span.started_ns, "end_time": span.ended_ns}
        | {"status": {"code": "OK" if span.error is None else "ERROR", "message": span.error}}
        for span in spans_of("openai-agents.jsonl")
    ]
    (recording,) = read({"spans": rows})
    assert_is_the_run(recording)
    assert recording.run.id == spans_of("openai-agents.jsonl")[0].trace_id


def test_jaeger():
    def tags(attributes):
        return [{"key": key, "value": value} for key, value in attributes.items()]

    spans = [
        {
            "traceID": "abc",
            "spanID": span.id,
            "operationName": span.name,
            "processID": "p",
            "references": [{"refType": "CHILD_OF", "traceID": "abc", "spanID": span.parent_id}]
            * bool(span.parent_id),
            "startTime": span.started_ns // 1000,
            "duration": (span.ended_ns - span.started_ns) // 1000,
            "tags": tags({**span.attributes, "error": span.error is not None}),
            "logs": [{"fields": tags({"event": name, **fields})} for name, fields in span.events],
        }
        for span in spans_of("strands.jsonl")
    ]
    processes = {"p": {"serviceName": "shop"}}
    (recording,) = read({"data": [{"traceID": "abc", "spans": spans, "processes": processes}]})
    assert_is_the_run(recording)
    assert (recording.run.id, recording.run.app) == ("abc".zfill(32), "shop")


def test_a_list_larger_than_a_document_may_be_is_read_a_run_at_a_time(monkeypatch):
    monkeypatch.setattr("riskwake.formats.documents.MAX_RUN_BYTES", 2**17)
    monkeypatch.setattr("riskwake.formats.documents._CHUNK", 2**12)
    rows = list(observations())
    read(rows)  # which imports all that is needed
    size = Path("export").write_text(
        json.dumps([row | {"traceId": str(n)} for row in rows for n in range(50)])
    )
    tracemalloc.start()
    try:
        assert sum(len(each.steps) for each in read_recordings(Path("export"))) == 4 * 50
        assert tracemalloc.get_traced_memory()[1] < size / 2
    finally:
        tracemalloc.stop()
