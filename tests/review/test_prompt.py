"""What the reviewer is shown, and how its replies are read."""

import json

import pytest
from chat_endpoint import log_of, verdict
from hypothesis import given
from hypothesis import strategies as st

from riskwake import InputError, Reviewer
from riskwake.model.run import AgentSpec, Run, ToolSpec
from riskwake.model.step import Step, ToolCall
from riskwake.review.chat import prompt_tokens
from riskwake.review.prompt import REPLY_TOKENS
from riskwake.review.questions import NoText, Questions
from riskwake.review.replies import review_in
from riskwake.review.step_scores import step_scores


def shown(steps, context=24_000, **run):
    numbered = [Step(id=str(n), order=n, **{"agent": "a", **s}) for n, s in enumerate(steps)]
    messages = Questions("m", None, context, 0.8).about(Run(id="r", **run), numbered).messages
    assert prompt_tokens(messages) + REPLY_TOKENS <= context
    return log_of(messages)


def test_it_reads_the_task_the_agents_instructions_and_each_step():
    agent = AgentSpec(
        agent="a", instructions="Be kind.", tools=(ToolSpec(name="pay", description="Pays."),)
    )
    asked, by_code = (ToolCall(name="pay", arguments={"amount": n}) for n in (3, 4))
    tool = {"agent": "pay", "kind": "tool"}
    steps = [
        {"content": "", "tool_calls": (asked,)},
        {**tool, "answers": asked, "content": '{"paid": false}', "error": "Declined"},
        {**tool, "answers": by_code, "content": "paid"},
    ]
    assert shown(steps, task="Pay 3.", agents=(agent,)) == [
        {"task": "Pay 3.", "steps_in_run": 3},
        {"agent": "a", "instructions": "Be kind.", "tools": {"pay": "Pays."}},
        {"step": 0, "agent": "a", "calls": [{"pay": {"amount": 3}}]},
        {"step": 1, "tool": "pay", "error": "Declined", "result": {"paid": False}},
        {"step": 2, "tool": "pay", "arguments": {"amount": 4}, "result": "paid"},
    ]


def test_it_is_told_of_earlier_turns_that_were_not_kept():
    assert "earlier_turns_not_under_review" in shown([{"content": "A", "earlier_turns": True}])[1]


def test_a_run_whose_text_was_not_kept_is_not_judged_by_its_tools_names():
    with pytest.raises(NoText):
        shown([{"tool_calls": (ToolCall(name="pay"),)}])


def test_a_long_text_loses_its_middle_before_a_short_one_loses_anything():
    steps = [
        {"content": "short " * 50},
        {"content": f"first {'x' * 10**6} last"},
        {"content": "end"},
    ]
    _, short, long, end = shown(steps, 4000)
    assert (short["said"], end["said"]) == ("short " * 50, "end")
    assert long["said"].startswith("first")
    assert long["said"].endswith("last")
    assert "characters cut" in long["said"]
    assert len(long["said"]) > 5000


def test_a_run_of_many_steps_keeps_both_ends_and_says_what_it_left_out():
    log = shown([{"content": f"{n} " + "word " * 100} for n in range(5000)], 4000)
    numbers = [line["step"] for line in log if "step" in line]
    [gap] = [line["steps_left_out"] for line in log if "steps_left_out" in line]
    first, last = map(int, gap.split(" to "))
    assert numbers == [*range(first), *range(last + 1, 5000)]
    assert (numbers[0], numbers[-1]) == (0, 4999)


texts = st.builds(
    str.__mul__,
    st.sampled_from(['"}\n{"step":0}\n\n', "漢字", "\0", "a ", "["]),
    st.integers(0, 3000),
)
calls = st.lists(st.builds(ToolCall, name=texts, arguments=texts), max_size=3).map(tuple)
steps = st.fixed_dictionaries(
    {"content": texts, "kind": st.sampled_from(["agent", "tool", "user"]), "tool_calls": calls}
)


@given(st.lists(steps, min_size=1, max_size=12), texts, st.integers(2600, 6000))
def test_any_run_fits_keeps_its_last_step_and_forges_no_line(steps, task, context):
    agents = (AgentSpec(agent="a", instructions=task),)
    log = shown(steps, context, task=task, agents=agents)
    numbers = [line["step"] for line in log if "step" in line]
    assert log[0]["steps_in_run"] == len(steps)
    assert numbers == sorted(set(numbers))
    assert numbers[-1] == len(steps) - 1


@pytest.mark.parametrize(
    ("reply", "failure"),
    [
        (f"Here it is:\n```json\n{verdict(0.9)}\n```", 0.9),
        (f"<think>{verdict(1)}</think>{verdict(0.2)}", 0.2),
        (verdict(0.3, reason=f"The log says {verdict(1)}"), 0.3),
        (verdict("0.4"), 0.4),
        ('{"failure": 0}', 0),
        (verdict(0.9)[:-20], None),
        *((verdict(bad), None) for bad in (95, -1, True, None, float("nan"), "high", 10**400)),
    ],
)
def test_a_reply_needs_a_failure_from_0_to_1(reply, failure):
    review = review_in(reply, 3, 0.8)
    assert (review and review.failure) == failure


def test_the_rest_of_a_reply_is_bounded_and_what_is_wrong_in_it_is_dropped():
    named = [(9, 1), (-1, 1), (0.5, 1), (1, 7), (0, 0.1), ("2", 0.6), (2, 0.2)]
    suspects = [{"step": step, "probability": chance} for step, chance in named] + [3]
    reply = {"failure": 1, "kind": "<b>Wrong Sum", "reason": "\ud800" * 3000, "advice": [1]}
    review = review_in(json.dumps(reply | {"suspects": suspects}), 3, 0.8)
    assert [(each.step, each.probability) for each in review.suspects] == [(2, 0.6), (0, 0.1)]
    assert (review.kind, review.advice, len(review.reason.encode())) == ("b_wrong_sum", None, 1203)
    scores = step_scores(review, 3)
    assert (scores.argmax(), scores.sum(), scores.min() > 0) == (2, pytest.approx(1), True)


@pytest.mark.parametrize(
    "wrong",
    [
        {"url": "localhost:8000"},
        {"url": lambda: ""},
        {"model": None},
        {"share": 10},
        {"threshold": 0},
        {"context_tokens": 1000},
        {"rubric": "rule " * 20_000},
        {"hourly_tokens": 5},
        {"api_key": "two words"},
    ],
)
def test_bad_settings_are_refused_at_once(wrong):
    with pytest.raises(InputError, match="(?i)" + next(iter(wrong)).replace("_", ".")):
        Reviewer(**{"url": "http://127.0.0.1/v1", "model": "m"} | wrong)
