import re
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.sdk.trace import TracerProvider

from riskwake.engine.graph import assess
from riskwake.formats import spans
from riskwake.model.finding import Finding
from riskwake.model.run import Outcome, Run
from riskwake.model.step import Edge, Signals, Step, ToolCall
from riskwake.risk.scorer import RiskModel

names = st.text(st.characters(codec="utf-8", min_codepoint=1), min_size=1, max_size=8)
texts = st.none() | st.text(max_size=20)
counts = st.integers(0, 2**62)
shares = st.floats(0, 1)
logprobs = st.lists(st.floats(-50, 0), max_size=3)
json_values = st.recursive(
    texts | st.booleans() | st.integers() | shares,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner, max_size=2),
    max_leaves=4,
)
calls = st.builds(ToolCall, name=names, arguments=json_values, id=texts)
edges = st.builds(Edge, parent=names, evidence=names, acceptance=st.none() | shares)
steps = st.builds(
    Step,
    id=names,
    order=counts,
    agent=names,
    kind=st.sampled_from(["agent", "tool", "user"]),
    content=texts,
    input=texts,
    tool_calls=st.lists(calls, max_size=2),
    answers=st.none() | calls,
    error=texts,
    edges=st.lists(edges, max_size=3) | edges.map(lambda edge: [edge] * 200),
    carried=shares,
    sourced=st.booleans(),
    earlier_turns=st.booleans(),
    signals=st.none() | st.builds(Signals, confidence=st.none() | shares, token_logprobs=logprobs),
    attempt=counts,
    model=texts,
    input_tokens=st.none() | counts,
    output_tokens=st.none() | counts,
    started_ns=counts,
    ended_ns=counts,
)
tracer = TracerProvider().get_tracer("test")


@given(steps, st.lists(st.builds(Finding, rule=names, message=names, evidence=texts), max_size=2))
def test_a_span_decodes_to_the_step_that_it_came_from(step, findings):
    (assessment,) = assess(RiskModel(), None, [step])
    assessment = assessment.replace(findings=tuple(findings))
    attributes = spans.step_attributes(Run(id="r"), step, assessment)
    span = tracer.start_span("step", attributes=attributes, start_time=step.started_ns)
    span.end(step.ended_ns)

    assert spans.decode_step(span.attributes, span.start_time, span.end_time) == step
    assert spans.decode_assessment(span.attributes, step) == assessment


def test_the_docs_name_exactly_the_attributes_that_are_written():
    run = Run(
        id="r",
        started_ns=1,
        profile_id="p",
        risk=0.5,
        outcome=Outcome(success=True, source="check", score=1),
    )
    known = {"input": "x", "answers": ToolCall(name="t"), "signals": Signals()}
    known |= {"sourced": True, "earlier_turns": True}
    step = Step(id="s", order=0, agent="a", edges=[Edge(parent="p")], **known)
    (scores,) = assess(RiskModel(), None, [step])
    scores = scores.replace(**{name: 0.5 for name, value in scores if value is None})
    scores = scores.replace(findings=(Finding(rule="r", message="m"),), unusual=True)
    written = {*spans.step_attributes(run, step, scores), *spans.run_attributes(run)}
    written |= {spans.FEEDBACK, spans.LABEL, spans.REVIEW, spans.ATTENTION}

    page = (Path(__file__).parents[2] / "docs/spans.md").read_text(encoding="utf-8")
    documented = set(re.findall(r"`(riskwake\.[a-z_.]+)`", page))
    assert documented == {name for name in written if name.startswith("riskwake.")}
