"""The recordings of real SDKs, which are all of one run."""

import gzip
import json
from pathlib import Path

from riskwake.formats.otlp import json as otlp_json

FOLDER = Path(__file__).parents[1] / "formats" / "recordings"


def documents(name):
    return [json.loads(line) for line in gzip.open(FOLDER / f"{name}.gz")]


def spans_of(name):
    return [span for each in documents(name) for span in otlp_json.spans(each)]


def assert_is_the_run(recording):
    asks, *results, answer = recording.steps
    assert recording.run.task == "How many lamps are left?"
    assert [(call.name, call.arguments) for call in asks.tool_calls] == [
        ("stock", {"item": "lamp"}),
        ("price", {"item": "lamp"}),
    ]
    price, stock = sorted(results, key=lambda step: step.agent)
    assert (stock.kind, stock.error) == ("tool", None)
    assert stock.content in ("17 lamps are left", '{"result": "17 lamps are left"}')  # ADK wraps it
    assert (price.answers.id, bool(price.error), bool(price.content)) == ("call_price", True, True)
    assert [edge.parent for edge in (*price.edges, *stock.edges)] == [asks.id] * 2
    assert {edge.parent for edge in answer.edges} == {asks.id, price.id, stock.id}
    assert (answer.content, answer.output_tokens) == ("There are 17 lamps left.", 5)
