"""A watched app with a server, and without one."""

import base64
import json
from contextlib import closing
from pathlib import Path

import pytest
from graphs import Nodes, chain, faulty, no_wrong_answer, recovering, run, sure
from opentelemetry.sdk.trace import TracerProvider
from prometheus_client import REGISTRY
from services import eventually, free_port
from traffic import serving, team_run, webhook

import riskwake
from riskwake.model.fit_report import FitReport
from riskwake.model.profile import Profile
from riskwake.model.risk_profile import RiskProfile
from riskwake.model.run import Attempt, Effect, Rollback, Run
from riskwake.monitor import profiles
from riskwake.monitor.processor import span_processor
from riskwake.monitor.sinks import remote
from riskwake.pipeline.alerts.destinations import Function
from riskwake.server.access import Tokens
from riskwake.store.location import store_url
from riskwake.store.store import Store


def graph():
    node = Nodes()
    return chain(node("a"), node("b", faulty()), node("c"))


def hide_fine(text):
    return text.replace("fine", "…")


def counted(name, **labels):
    return REGISTRY.get_sample_value(f"riskwake_{name}", labels) or 0


def test_a_recovered_run_arrives_whole_and_is_counted_once(monkeypatch, any_store):
    token = "ingest-0123456789abcdef"
    tokens = Tokens({"ingest": [token], "read": [token]})
    before = [counted(name, app="sent") for name in ("repairs_total", "steps_redone_total")]
    with serving(token, store=any_store, tokens=tokens) as server:
        monkeypatch.setenv("RISKWAKE_ENDPOINT", server.url)
        monkeypatch.setenv("RISKWAKE_TOKEN", token)
        _, report = run(recovering(graph(), watching={"app": "sent", "redact": hide_fine}))
        assert riskwake.flush()
        stored = server.service.store.load(report.run_id)
        with closing(Store(store_url())) as local:
            own = local.load(report.run_id)
        assert (stored.run, set(stored.steps)) == (own.run, set(own.steps))
        served = server.run(report.run_id, messages=True)
        assert served["steps"] == [step.model_dump(mode="json") for step in report.steps]
        assert [step["content"] for step in served["messages"]] == ["…", "right", "…"]

        riskwake.feedback(report.run_id, success=False)
        assert riskwake.flush()
        judged = server.run(report.run_id)
        assert (judged["outcome"]["source"], judged["suspects"]["top"]) == ("feedback", 1)
    after = [counted(name, app="sent") for name in ("repairs_total", "steps_redone_total")]
    assert after == [before[0] + 1, before[1] + 2]


def test_the_app_runs_on_while_the_server_is_down_and_keeps_the_newest(monkeypatch):
    monkeypatch.setattr(remote, "MAX_HELD_BYTES", 20_000)
    monkeypatch.setattr(remote, "_LONGEST_WAIT_SECONDS", 0.1)
    port, dropped = free_port(), counted("dropped_events_total", queue="server")
    app = riskwake.watch(graph(), endpoint=f"http://127.0.0.1:{port}")
    reports = [run(app)[1] for _ in range(20)]
    assert not riskwake.flush()
    assert counted("dropped_events_total", queue="server") > dropped

    with serving(port=port) as server:
        eventually(lambda: server.run(reports[-1].run_id))  # unasked
        assert riskwake.flush()
        assert len(server.run(reports[-1].run_id)["steps"]) == 3
        assert server.run(reports[0].run_id) is None


def test_a_busy_server_is_left_alone_for_as_long_as_it_asks():
    with webhook(503, **{"retry-after": "120"}) as busy:
        url = busy.url.removesuffix("/hook")
        run(riskwake.watch(graph(), endpoint=url))
        sender = remote._sender(url)
        assert eventually(lambda: sender._retry).interval >= 120
        assert riskwake.flush()


def test_what_was_held_fits_through_a_limit_of_one_mebibyte():
    port = free_port()
    wordy = Nodes()("a", sure("word " * 40_000))
    app = riskwake.watch(chain(wordy), endpoint=f"http://127.0.0.1:{port}/v1/traces/")
    reports = [run(app)[1] for _ in range(7)]
    assert not riskwake.flush()
    with serving(port=port, max_body_bytes=2**20) as server:
        assert riskwake.flush()
        assert all(server.run(report.run_id)["steps"] for report in reports)


@pytest.mark.parametrize("through", ["store", "server"])
def test_the_active_profile_is_taken_up_without_a_restart(server, monkeypatch, through):
    monkeypatch.setattr(profiles, "POLL_SECONDS", 0.05)
    profile = Profile(risk=RiskProfile(signal="msp")).sealed()
    server.service.store.profiles.offer("shop", profile, FitReport(profile_id=profile.id))
    where = {"store": "server.db"} if through == "store" else {"endpoint": server.url}
    app, begun = riskwake.watch(graph(), app="shop", **where), team_run()
    server.send_spans(begun.spans[:1])
    assert run(app)[1].run.profile_id is None

    server.put("/api/v1/apps/shop/profile", json={"profile_id": profile.id}).raise_for_status()
    eventually(lambda: run(app)[1].run.profile_id == profile.id)
    assert server.run(server.export(team_run()).id)["profile_id"] == profile.id
    assert server.run(server.export(begun).id)["profile_id"] is None

    assert server.post("/api/v1/apps/shop/profile/restore").json() == {"profile_id": None}
    eventually(lambda: run(app)[1].run.profile_id is None)
    assert riskwake.flush()
    profiles._active.cache_clear()


def test_without_a_server_the_process_counts_and_alerts(monkeypatch):
    with webhook() as receiver:
        monkeypatch.setenv("RISKWAKE_WEBHOOK_URL", receiver.url)
        monkeypatch.setenv("RISKWAKE_WEBHOOK_SECRET", base64.b64encode(bytes(32)).decode())
        monkeypatch.setenv("RISKWAKE_PUBLIC_URL", "https://runs.example/")
        _, failed = run(riskwake.watch(graph(), app="alone", check=no_wrong_answer))
        _, unjudged = run(riskwake.watch(graph(), app="alone"))
        for report in (failed, unjudged):
            riskwake.feedback(report.run_id, success=False)
        assert riskwake.flush()
    alerts = [json.loads(body)["data"] for _, body in receiver.received]
    assert [(each["run_id"], each["source"], each["suspects"]["top"]) for each in alerts] == [
        (failed.run_id, "check", 1),
        (unjudged.run_id, "feedback", 1),
    ]
    assert alerts[0]["url"] == f"https://runs.example/runs/{failed.run_id}"
    assert counted("failures_total", app="alone") == 2
    assert counted("runs_total", app="alone", outcome="failed") == 1
    assert counted("step_risk_ratio_count", app="alone", agent="b") == 2


def test_a_server_sends_the_alerts_of_an_app_that_only_shares_its_store(any_store, caplog):
    _, failed = run(riskwake.watch(graph(), app="near", check=no_wrong_answer, store=any_store))
    _, unjudged = run(riskwake.watch(graph(), app="near", store=any_store))
    assert riskwake.flush()
    paged = []
    pager = [Function("pager", paged.append)]
    with serving(store=any_store, destinations=pager, idle_seconds=0.1) as server:
        riskwake.feedback(unjudged.run_id, success=False)
        eventually(lambda: len(paged) == 2)
        server.get("/metrics")
        server.service._measure()
    assert "RISKWAKE_ENDPOINT" in caplog.text
    assert [alert.data["url"] for alert in paged] == [
        f"{server.url}/runs/{report.run_id}" for report in (failed, unjudged)
    ]


def test_feedback_and_listings_that_match_nothing_say_what_is_there(cli, caplog):
    _, report = run(riskwake.watch(graph(), app="shop"))
    riskwake.feedback(report.run_id[:8], success=False, store=".riskwake/runs.db")
    assert riskwake.flush()
    assert f"feedback names a run that {Path.cwd()}" in caplog.text
    for command in ("runs", "export", "profiles"):
        result = cli(command, "--app", "shpo")
        assert "apps are: shop" in result.out + result.err


def test_the_recovery_page_names_the_call_that_was_refused(server):
    asked = Effect(tool="pay", action="refused", arguments={"amount": "<b>6"})
    attempts = (
        Attempt(rollback=Rollback(decision="rolled_back")),
        Attempt(number=1, effects=(asked,), rollback=Rollback(decision="over_budget")),
    )
    server.service.store.write([Run(id="r", status="ended", attempts=attempts)])
    page = server.get("/recovery").text
    assert ("new call of pay" in page, "Out of attempts" in page) == (True, False)
    assert "&lt;b&gt;6" in server.get("/runs/r").text


def test_the_span_processor_keeps_text_out_when_told_to(cli):
    provider, events = TracerProvider(), []
    provider.add_span_processor(span_processor(app="quiet", content=False, hooks=[events.append]))
    tracer = provider.get_tracer("app")
    with pytest.raises(ValueError, match="widgets"), tracer.start_as_current_span("request"):  # noqa: PT012
        for span in team_run().spans[:-1]:
            tracer.start_span("chat", attributes=span.attributes).end()
        raise ValueError("no widgets")
    provider.shutdown()
    assert riskwake.flush()

    assert [type(event).__name__ for event in events] == ["StepScored"] * 3 + ["RunEnded"]
    (listed,) = cli("runs", "--failed", "--app", "quiet", "--json").lines
    assert listed["attempts"][0]["suspects"]["top"] == 1
    kept = b"".join(path.read_bytes() for path in Path(".riskwake").iterdir())
    assert (b"widgets" in kept, b"'s part" in kept, b"researcher" in kept) == (False, False, True)
