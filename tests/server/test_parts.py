"""However a run's spans are split and ordered, it is the run that one request would have made."""

import json
import random

import pytest
from recorded import FOLDER, spans_of
from traffic import Trace, said, serving, team_run

from riskwake.formats.dialects.observation import Observation
from riskwake.formats.foreign import drafts
from riskwake.formats.foreign.assembly import Assembler
from riskwake.formats.span_file import readings

NAMES = sorted(path.name.removesuffix(".gz") for path in FOLDER.glob("*.gz"))
RECORDED = [name for name in NAMES if "export" not in name and "phoenix" not in name]


def made_up(rng):
    """A tree of turns, wrappers, calls and tools, in the order in which they ended."""
    trace, results = Trace(), []

    def attributes(kind):
        words = rng.choice([None, "Done.", f"thought {rng.random()}"])
        answer = said("assistant", words)
        found = {"gen_ai.operation.name": kind, "gen_ai.agent.name": rng.choice([None, "a", "b"])}
        if kind == "execute_tool":
            return found | {"gen_ai.tool.name": "search", "gen_ai.tool.call.result": words}
        if kind == "chat":
            found["gen_ai.input.messages"] = json.dumps([*trace.history[-2:], *results])
            trace.history.append(said("assistant", words))
            results.clear()
            if rng.random() < 0.4:
                call = {"id": f"call {len(trace.history)}", "name": "search"}
                answer["parts"].append({"type": "tool_call", **call})
                results.append({"role": "tool", "tool_call_id": call["id"], "content": "found"})
        return found | {"gen_ai.output.messages": words and json.dumps([answer])}

    def grow(parent_id, depth):
        for _ in range(rng.randint(depth < 2, 4 - depth)):
            kind = rng.choice(["chat", "chat", "execute_tool", "invoke_agent", "wrapper"])
            own, began = f"{rng.getrandbits(63) + 1:016x}", trace.clock - rng.choice([0, 0, 10**7])
            if depth < 3 and rng.random() < (0.2 if kind in ("chat", "execute_tool") else 1):
                grow(own, depth + 1)
            given = {key: value for key, value in attributes(kind).items() if value}
            span = trace.span(given, id=own, parent_id=parent_id, started_ns=began)
            span.name, span.error = rng.choice("xy"), "failed" if rng.random() < 0.1 else None

    grow(trace.root_id, 0)
    one, other = rng.choices(trace.spans, k=2)
    match rng.randrange(8):
        case 0:
            one.links = [(trace.id, other.id)]
        case 1:
            one.parent_id = other.id  # which may make a cycle
        case 2:
            one.parent_id = "f" * 16  # which never comes
    trace.end()
    return trace.spans


def in_parts(spans, rng):
    """As exporters send them, as several senders might, or in any order at all."""
    blur = rng.choice([0, 3, 1000])
    places = sorted(range(len(spans)), key=lambda place: place + blur * rng.random())
    while places:
        size = rng.randint(1, 6)
        yield [spans[place] for place in places[:size]]
        del places[:size]


def assert_assembled_as_if_whole(spans, rng):
    observed = [each for each in readings(spans) if isinstance(each, Observation)]
    assembler, come = Assembler(), {}
    for part in in_parts(observed, rng):
        come = {span.key: span for span in part} | come
        assert assembler.assemble("r", come.values()) == Assembler().assemble("r", come.values())


@pytest.mark.parametrize("name", RECORDED)
def test_after_each_part_a_recorded_run_is_what_its_spans_so_far_make(name):
    for seed in range(5):
        assert_assembled_as_if_whole(spans_of(name), random.Random(seed))


def test_after_each_part_a_made_up_run_is_what_its_spans_so_far_make():
    for seed in range(200):
        rng = random.Random(seed)
        assert_assembled_as_if_whole(made_up(rng), rng)


def test_any_split_and_order_stores_the_run_that_one_request_does(any_store):
    rng = random.Random(0)
    runs = [made_up(rng) for _ in range(20)]
    with serving(store=any_store) as parted, serving(store="sqlite:///whole.db") as whole:
        whole.send_spans([span for spans in runs for span in spans]).raise_for_status()
        pending = [list(in_parts(spans, rng)) for spans in runs]
        while request := [span for parts in pending if parts for span in parts.pop(0)]:
            parted.send_spans(request).raise_for_status()
        for run_id in (spans[0].trace_id for spans in runs):
            assert parted.run(run_id, messages=True) == whole.run(run_id, messages=True)


def test_spans_of_earlier_parts_are_not_walked_or_made_steps_again(monkeypatch):
    spans, assembler, walked, draft = (
        list(readings(team_run().spans)),
        Assembler(),
        [],
        drafts._draft,
    )
    monkeypatch.setattr(drafts, "_draft", lambda span, *a: walked.append(span) or draft(span, *a))
    early, *_, late = (assembler.assemble("r", spans[:count])[1] for count in (2, 3, 4))
    assert len(walked) == len(spans)
    assert [one is other for one, other in zip(early, late, strict=False)] == [True, True]
