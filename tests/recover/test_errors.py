"""Only what a re-run can mend is run again."""

import httpx
import openai
import pytest
from graphs import Nodes, Scripted, ainvoke, calling, chain, faulty, invoke, recovering, run
from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware, PIIDetectionError, PIIMiddleware
from one_store import one_store  # noqa: F401
from strictness import no_faults  # noqa: F401

import riskwake


def refusal(status, message="no", **headers):
    request = httpx.Request("POST", "http://127.0.0.1/v1")
    response = httpx.Response(status, request=request, headers=headers)
    return openai.APIStatusError(message, response=response, body=None)


def failing(*errors, then=lambda prompt: "right"):
    errors = list(errors)

    def script(prompt):
        if errors and (error := errors.pop(0)):
            raise error
        return then(prompt)

    return Scripted(script=script)


@pytest.fixture
def waits(monkeypatch):
    waited = []
    monkeypatch.setattr("riskwake.recover.recoverer._FIRST_WAIT_SECONDS", 1)

    async def sleep(caller, seconds):
        waited.append(seconds)

    for caller in ("Blocking", "Awaiting"):
        monkeypatch.setattr(f"riskwake.recover.calling.{caller}.sleep", sleep)
    return waited


@pytest.mark.parametrize("how", [invoke, ainvoke])
def test_a_rate_limit_or_an_outage_waits_and_resumes_at_the_failed_call(how, waits):
    node, model = Nodes(), failing(refusal(429, **{"retry-after": "5"}), refusal(503))
    _, report = run(recovering(chain(node("a", faulty()), node("b", model)), check=None), how=how)
    assert (report.recovered, waits, node.ran) == (True, [5, 2], {"a": 1, "b": 3})
    assert model.prompts == [model.prompts[0]] * 3


def test_a_corrected_re_run_keeps_its_correction_through_an_outage(waits):
    model = failing(None, refusal(503), then=faulty().script)
    result, _ = run(recovering(chain(Nodes()("a", model))))
    assert (result["log"], model.prompts[1][0].text) == (["a:right"], model.prompts[2][0].text)


@pytest.mark.parametrize(
    ("error", "decision"),
    [
        (refusal(401), "declined"),
        (refusal(404, "no such model"), "declined"),
        (refusal(429, "insufficient_quota"), "declined"),
        (refusal(400, "content_filter"), "declined"),
        (refusal(429, **{"retry-after": "600"}), "over_budget"),
    ],
)
def test_what_no_re_run_can_mend_reaches_the_caller_at_once(error, decision, waits):
    model = failing(error)
    with riskwake.capture() as reports, pytest.raises(openai.APIStatusError):
        recovering(chain(Nodes()("a", model))).invoke({"log": []})
    assert (len(model.prompts), waits) == (1, [])
    assert reports[0].attempts[0].rollback.decision == decision


@pytest.mark.parametrize("behaviour", ["error", "end"])
def test_a_limit_on_calls_holds(behaviour):
    def look(page: int):
        """Reads a page."""

    model = Scripted(script=lambda prompt: calling("look", page=len(prompt)))
    limit = ModelCallLimitMiddleware(run_limit=3, exit_behavior=behaviour)
    agent = create_agent(model, [look], middleware=[limit])
    with riskwake.capture() as reports:
        try:
            recovering(agent, lambda *_: False, tools={"look": "repeat"}).invoke(
                {"messages": "Go."}
            )
        except Exception as error:
            assert behaviour == "error", error  # noqa: PT017
    assert (len(model.prompts), len(reports[0].attempts)) == (3, 1)


def test_a_guardrail_holds_unless_its_class_is_overridden():
    def ask(**recovery):
        model = Scripted(script=lambda p: "a secret" if riskwake.correction() else "a@example.com")
        block = PIIMiddleware("email", strategy="block", apply_to_output=True)
        app = recovering(create_agent(model, middleware=[block]), None, **recovery)
        return app.invoke({"messages": "Her address?"})["messages"][-1].text

    with pytest.raises(PIIDetectionError):
        ask()
    assert ask(errors={PIIDetectionError: "correct"}) == "a secret"


def test_a_class_of_error_that_does_not_exist_is_refused():
    with pytest.raises(riskwake.InputError, match="errors must map"):
        riskwake.Recovery(errors={ValueError: "retry"})
