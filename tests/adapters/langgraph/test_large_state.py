"""Cost follows the step, not the state. benchmarks/large_state.py has the times."""

import dataclasses
import threading

import numpy as np
import pytest
from graphs import (
    chain,
    decisions,
    faulty,
    last_reply_is_right,
    no_wrong_answer,
    recovering,
    replying,
    run,
)
from langchain_core.messages import HumanMessage
from langgraph.graph import MessagesState
from pydantic import BaseModel

import riskwake
from riskwake.replay.mutation import MutationCheck


class Row:
    looks = 0

    def __reduce__(self):
        Row.looks += 1
        return Row, ()

    def __repr__(self):
        Row.looks += 1
        return "a row"


def repairing(graph):
    return recovering(graph, lambda input, output: no_wrong_answer(input, output["log"]))


@pytest.mark.parametrize("watch", [riskwake.watch, repairing])
def test_rows_that_no_node_touches_are_hardly_looked_at(node, watch):
    Row.looks, passing = 0, node("a", then=lambda state, update: state | update)
    extra = {"rows": [Row() for _ in range(100_000)], "client": threading.Lock()}
    result, report = run(watch(chain(passing, node("b", faulty()))), {"extra": extra})
    assert (result["extra"]["rows"] is extra["rows"], Row.looks < 3000) == (True, True)
    assert report.recovered == (watch is repairing)
    assert "100,000 in all" in report.run.task


def test_an_input_too_large_to_copy_that_a_node_changes_is_not_run_again(node):
    def scribble(state, update):
        state["extra"].append("note")
        return update

    app = recovering(chain(node("a", faulty(), scribble)))
    result, report = run(app, {"extra": ["word " * 1000] * 1000})
    assert (result["extra"].count("note"), decisions(report)) == (1, ["blocked"])


class Model(BaseModel):
    tags: list = []


@dataclasses.dataclass(slots=True)
class Slotted:
    count: int = 0


class Custom:
    def __init__(self):
        self.seen = []


def rows(count):
    return [{"id": n, "tags": []} for n in range(count)]


@pytest.mark.parametrize(
    ("value", "change"),
    [
        (rows(500), lambda rows: rows[251]["tags"].append(1)),
        (rows(20_000), lambda rows: rows[-1].pop("id")),
        (rows(20_000), lambda rows: rows.pop(7001)),
        (dict.fromkeys(range(20_000)), lambda known: known.update({19_999: 1})),
        ({"rows": rows(5000), "meta": {"deep": [[]]}}, lambda s: s["meta"]["deep"][0].append(1)),
        ({"a": 1}, lambda d: d.update(b=d.pop("a"))),
        ([Model()], lambda models: models[0].tags.append(1)),
        (Slotted(), lambda slotted: setattr(slotted, "count", 1)),
        (Custom(), lambda custom: custom.seen.append(1)),
        (np.zeros(10**6), lambda array: array.__setitem__(-1, 1)),
        ({1, 2}, lambda known: known.add(3)),
        (bytearray(8), lambda data: data.reverse() or data.append(1)),
    ],
    ids=range(12),
)
def test_what_the_check_for_changes_in_place_covers(value, change):
    check = MutationCheck(value)
    assert not check.changed()
    change(value)
    assert check.changed()


def test_a_large_message_is_no_obstacle():
    app = recovering(chain(replying(faulty()), state=MessagesState), last_reply_is_right)
    image = {"type": "image", "base64": "A" * 2**23, "mime_type": "image/png"}
    assert run(app, {"messages": [HumanMessage([image])]})[1].recovered


def test_a_large_value_that_a_node_made_is_still_copied(node):
    def scribble(state, update):
        state["extra"].append(update["log"][0])
        return update

    load = node("load", then=lambda state, update: {"extra": ["word " * 1000] * 1000})
    passing = node("pass_on", then=lambda state, update: {"extra": state["extra"]})
    result, _ = run(recovering(chain(load, passing, node("b", faulty(), scribble))))
    assert (result["extra"][1000:], node.ran["load"]) == (["b:right"], 1)
