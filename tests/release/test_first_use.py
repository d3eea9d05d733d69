"""A newcomer's way, with an app of a shape that no example has, and the slips made on it."""

import json
import operator
import re
import subprocess
import sys
from typing import Annotated, TypedDict

import pytest
from graphs import Scripted, saying
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph
from langgraph.types import Send
from services import eventually
from standardwebhooks import Webhook
from strictness import no_faults  # noqa: F401
from traffic import serve_command, serving, webhook

import riskwake

SECRET = "whsec_" + "c2VjcmV0" * 4
REASON = "the total does not match the receipts"


class Claim(TypedDict):
    receipts: list[int]
    amounts: Annotated[list[int], operator.add]
    total: int


class Audit:
    """Reads receipts in parallel, adds them up and pays. It misreads 13 until it is corrected."""

    def __init__(self):
        self.paid, self.model = [], Scripted(script=self._read)

        @tool
        def reimburse(amount: int) -> str:
            """Pays."""
            self.paid.append(amount)
            return "paid"

        def reader(receipt):
            return {"amounts": [int(self.model.invoke(f"{receipt} is on the receipt").text)]}

        def adder(claim):
            return {"total": sum(claim["amounts"])}

        def payer(claim):
            reimburse.invoke({"amount": claim["total"] if self.trusting else 100})

        self.trusting = False
        builder = StateGraph(Claim).add_sequence([reader, adder, payer])
        builder.add_conditional_edges(START, lambda c: [Send("reader", r) for r in c["receipts"]])
        self.graph = builder.compile()

    def _read(self, prompt):
        amount = re.search(r"(\d+) is on", str(prompt))[1]
        if amount == "13" and REASON not in str(prompt):
            return saying("31", -3)
        return saying(amount, -0.001)

    def watched(self, **options):
        def check(claim, result):
            return result["total"] == sum(claim["receipts"]) or riskwake.Failed(REASON)

        self.app = riskwake.watch(self.graph, app="audit", check=check, **options)
        return self

    def __call__(self, *receipts):
        with riskwake.capture() as reports:
            self.total = self.app.invoke({"receipts": list(receipts)})["total"]
        riskwake.flush()
        return reports[0]


def test_from_the_first_run_to_a_calibrated_rollback_and_an_alert(cli):
    with webhook() as pager:
        paging = {"RISKWAKE_WEBHOOK_URL": pager.url, "RISKWAKE_WEBHOOK_SECRET": SECRET}
        with serve_command(**paging) as server:
            audit = Audit().watched(endpoint=server.url, store="app.db")
            for number in range(1, 7):
                report = audit(*range(20, 20 + number), 13)
                assert report.suspects.guarantee is None
                (wrong,) = (step for step in report.messages if step.content == "31")
                label = {"step_id": wrong.id, "says": "decisive"}
                server.post(f"/api/v1/runs/{report.run_id}/labels", json=label).raise_for_status()

            headers, body = eventually(lambda: pager.received)[0]
            alert = Webhook(SECRET).verify(body, headers)
            assert alert["type"] == "run.failed"
            assert "reader" in server.get(alert["data"]["url"]).raise_for_status().text

            assert cli("fit", "--app", "audit", "--activate").code == 0
            recovery = riskwake.Recovery(tools={"reimburse": "once"})
            audit.watched(endpoint=server.url, store="app.db", recover=recovery)
            eventually(lambda: audit(1).run.profile_id)
            audit.paid.clear()
            report = audit(40, 13, 2)

    assert (audit.total, audit.paid, report.recovered) == (55, [100], True)
    guarantee = report.attempts[0].suspects.guarantee
    assert (guarantee.alpha, guarantee.n, guarantee.origin) == (0.2, 6, "person")


@pytest.fixture
def log(caplog, monkeypatch):
    monkeypatch.setattr("riskwake.util.faults._logged", set())
    return caplog


def test_a_wrong_payment_stands_and_is_shown_beside_what_the_rerun_wanted(cli, log):
    audit = Audit().watched(recover=riskwake.Recovery(tools={"reimburse": "once"}))
    audit.trusting = True
    report = audit(40, 13)
    assert (audit.paid, report.recovered) == ([71], False)
    assert report.attempts[1].effects[0].arguments == {"amount": 53}
    assert "Undo(fn)" in log.text
    assert not any("already run" in str(prompt) for prompt in audit.model.prompts)
    shown = cli("show", report.run_id).out
    assert "reimburse(amount=53): refused" in shown
    assert "reimburse(amount=71)" in shown
    assert "not a probability" in shown


def test_what_a_refused_call_wanted_is_text_like_any_other(cli):
    audit = Audit().watched(recover=riskwake.Recovery(tools={"reimburse": "once"}), content=False)
    audit.trusting = True
    (shown,) = cli("show", audit(40, 13).run_id, "--json").lines
    assert "refused" in json.dumps(shown)
    assert "amount" not in json.dumps(shown)


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        ({"on_alarm": "stop"}, "on_alarm does nothing until audit has a profile"),
        ({"recover": riskwake.Recovery(nodes={"payr": "once"})}, "no node payr was found"),
        ({"recover": riskwake.Recovery(tools={"reimbruse": "once"})}, "though reimbruse is"),
        ({"recover": riskwake.Recovery()}, 'Add Recovery(tools={"reimburse": "once"})'),
        (
            {"recover": riskwake.Recovery(replay=riskwake.Replay(share=1))},
            "cannot be replayed: it called reimburse",
        ),
    ],
)
def test_a_setting_that_cannot_take_effect_is_not_silent(options, warning, log):
    Audit().watched(**options)(40, 13)
    assert warning in log.text


def test_a_sound_setup_is_silent(log):
    recovery = riskwake.Recovery(tools={"reimburse": "once"}, nodes={"adder": "repeat"})
    assert Audit().watched(recover=recovery, signals="logprobs")(40, 13).recovered
    assert log.text == ""


def test_feedback_from_another_process_reaches_the_server():
    with serving() as server:
        run_id = Audit().watched(endpoint=server.url)(40).run_id
        call = f"riskwake.feedback({run_id!r}, success=False, endpoint={server.url!r})"
        subprocess.run([sys.executable, "-c", f"import riskwake; {call}"], check=True)
        assert server.run(run_id)["outcome"]["success"] is False
