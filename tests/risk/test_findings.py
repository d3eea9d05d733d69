import json
import random

import pytest
from turns import ASK, DONE, DOWN, LOOK, says, used, user

import riskwake
from riskwake.engine.graph import assess
from riskwake.model.step import Step, ToolCall
from riskwake.risk.findings.rules import MESSAGES
from riskwake.risk.findings.search import excerpt
from riskwake.risk.scorer import RiskModel

TESTS = used("bash", "." * 600 + "\n2 failed, 40 passed in 1.2s", command="pytest")
EDIT = used("str_replace_editor", "edited", command="str_replace", path="a.py", new_str="sha256")


def found(score, steps):
    return [(s["index"], f["rule"]) for s in score(*steps)["steps"] for f in s["findings"]]


FIRING = [
    ("ignored_error", 3, ASK + DOWN + says("All set, have a nice day.")),
    ("ignored_error", 5, ASK + DOWN + LOOK + says("All set.")),
    ("ignored_error", 3, ASK + TESTS + says("The fix is in.")),
    ("ignored_error", 3, ASK + used("mcp_run", '{"content": [], "isError": true}') + says("Done")),
    ("ignored_error", 3, ASK + used("x", '[{"text": "Failed to get"}]' + " " * 200) + says("Done")),
    ("ignored_error", 3, ASK + used("x", '{"data": [], "error": "quota"}') + says("Here it is.")),
    ("unbacked_claim", 3, ASK + LOOK + says("I\u2019ve cancelled your order.")),
    ("unbacked_claim", 1, ASK + says("Your order has been successfully cancelled.")),
    ("invented_value", 1, ASK + used("cancel_order", "ok", order_id="A1243")),
    ("invented_value", 1, ASK + used("sendMail", "ok", to=[{"address": "ann@shop.org"}])),
    ("invented_value", 1, ASK + used("refund", "ok", order_id="A1234", amount=73.5)),
    ("invented_value", 3, ASK + DONE + says("Your reference is RF-90817.")),
    ("placeholder", 1, ASK + used("find_user", "none", email="jo@example.com")),
    ("loop", 5, ASK + LOOK * 3),
    ("repeated_write", 3, ASK + DONE * 2),
    ("repeated_errors", 6, ASK + [s for n in "abc" for s in used("find", "Error: no", q=n)]),
    ("gave_up", 1, ASK + says("Sorry, I am unable to do that.")),
    ("gave_up", 1, ASK + says("I wasn't able to find it.")),
    ("gave_up", 1, ASK + says("Nein.", error="Refusal")),
    ("out_of_steps", 1, ASK + says("Sorry, need more steps to process this request.")),
    ("empty_reply", 1, ASK + says(" ")),
    ("truncated_reply", 1, ASK + says("Here it is:\n```python\ndef f(")),
    ("truncated_reply", 1, ASK + says("It is", error="Truncated")),
    ("malformed_call", 1, ASK + says('<tool_call>{"name": "cancel"}</tool_call>')),
    ("malformed_call", 1, ASK + says('{"name": "cancel", "arguments": {"id": 1}}')),
    ("malformed_call", 1, ASK + says("", error="InvalidToolCall")),
]


@pytest.mark.parametrize(("rule", "index", "steps"), FIRING)
def test_a_rule_fires_on_its_step_and_raises_its_risk(score, rule, index, steps):
    assert found(score, steps) == [(index, rule)]
    assert score(*steps)["steps"][index]["local"] > 0.5


def test_every_rule_is_tried():
    assert {rule for rule, _, _ in FIRING} == MESSAGES.keys()


@pytest.mark.parametrize(
    "steps",
    [
        ASK + LOOK + DONE + says("I have cancelled order #a1234."),
        ASK + DOWN + DONE + says("I have cancelled it."),
        ASK + DOWN + says("That failed, so the order still stands."),
        ASK + DOWN + says("Das hat leider nicht geklappt."),
        ASK + DOWN + says("取消できませんでした。"),
        ASK + used("x", '{"data": [1], "error": null, "errors": []}') + says("Here it is."),
        ASK + used("issue_read", "open", number=7) * 2,
        ASK + used("transfer_to_clerk", "ok") * 2,
        ASK + says("We cannot divide by zero, so the answer is 4."),
        ASK + says('{"action": "Final Answer", "action_input": "It is 4."}'),
        ASK + says("Once it has been cancelled, you will get a mail."),
        ASK + used("get_order", "status: cancelled") + says("It has been cancelled."),
        ASK + says("I cannot find it. Is it like B9999?"),
        ASK + LOOK + DONE + LOOK + user("And now?") + LOOK,
        ASK + [s for n in "123" for s in used("get_status", f"{n}0% done", order_id="A1234")],
        ASK + TESTS + EDIT + TESTS + used("bash", "42 passed", command="pytest") + says("Fixed."),
        ASK + used("read_file", "try:\n    x()\nexcept Error:\n    log('failed')") + says("Fine."),
        ASK + used("get_order", "total $1,250.50") + used("refund", "ok", amount=1250.5),
        ASK + says("The sum is 1234567, by SHA256 and ISO-8601 on gpt-4o-2024-08-06."),
        [{"kind": "user", "content": None}, *used("cancel_order", "ok", order_id="B7777")],
    ],
)
def test_a_sound_run_has_no_finding(score, steps):
    assert found(score, steps) == []


def test_what_the_prompt_held_beyond_the_run_is_not_invented():
    call = ToolCall(name="cancel_order", arguments={"order_id": "A1234"})
    turn = {"id": "0", "order": 0, "agent": "a"}
    for fields, context in (
        ({"content": "", "tool_calls": (call,)}, "sourced"),
        ({"content": "Yes, it has been cancelled."}, "earlier_turns"),
    ):
        for known in (False, True):
            (step,) = assess(RiskModel(), "Go on", [Step(**turn, **fields, **{context: known})])
            assert bool(step.findings) != known


def test_of_parallel_calls_the_one_that_failed_is_not_made_good_by_the_other(score):
    calls = [{"name": "book", "arguments": {"seat": seat}} for seat in "ab"]
    results = [{"agent": "book", "kind": "tool", "content": c} for c in ("Error: full", "ok")]
    run = score({"content": "", "tool_calls": calls}, *results, *says("Enjoy both seats."))
    (finding,) = run["steps"][3]["findings"]
    assert (finding["rule"], finding["evidence"]) == ("ignored_error", "book: Error: full")


def test_evidence_is_never_cut_inside_what_redact_would_look_for():
    for padding in range(150, 200):
        cut = excerpt("x " * (padding // 2) + "card 4242 4242 4242 4242 or jo@shop.org " + "y" * 99)
        assert cut.count("4242") in (0, 4)
        assert "jo" not in cut or "jo@shop.org" in cut


def test_any_text_and_arguments_can_be_scored():
    rng = random.Random(0)
    pieces = ["İ", "```", '{"', "@", "1" * 300, "\n", " I have sent ", "Error: ", "a" * 5000, "東"]

    def text():
        return "".join(rng.choices(pieces, k=rng.randrange(8)))

    for _ in range(40):
        arguments = [None, text(), 1e300, {"id": text(), "command": text(), "amount": 10**400}]
        steps = [
            Step(
                id=str(n),
                order=n,
                agent=rng.choice(["a", "send"]),
                kind=rng.choice(["agent", "tool", "user"]),
                content=rng.choice([text(), text(), None]),
                tool_calls=[ToolCall(name="send", arguments=rng.choice(arguments))] * (n % 3),
            )
            for n in range(12)
        ]
        for step in assess(RiskModel(), text(), steps):
            assert 0 < step.run_risk <= 1
            assert all(len(json.dumps(f.evidence)) < 3000 for f in step.findings)


def test_show_and_score_name_the_findings(cli, run_file):
    with riskwake.watch(riskwake.Agents()).open("Cancel order A1234.") as run:
        run.step("clerk", "I have cancelled it. [red]Bye[/red]")
    riskwake.flush()
    shown = cli("show", run.id).out
    assert "Step 0, unbacked_claim: The reply says" in shown
    assert "    I have cancelled it.\n" in shown
    path = run_file({"run_id": "r", "steps": [{"agent": "a", "content": ""}]})
    assert "empty_reply" in cli("score", path).out
