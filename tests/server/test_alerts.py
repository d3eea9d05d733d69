import base64
import json
import logging
import time
from contextlib import closing
from email.utils import formatdate
from pathlib import Path
from types import SimpleNamespace

import pytest
from services import eventually
from standardwebhooks import Webhook as Verifier
from traffic import serve_command, serving, team_run, webhook

from riskwake.model.run import Run
from riskwake.pipeline.alerts import dispatcher, route
from riskwake.pipeline.alerts.destinations import Function, Webhook
from riskwake.pipeline.notices import RunFailed
from riskwake.store.store import Store

KEY = bytes(range(32))
SECRET = "whsec_" + base64.b64encode(KEY).decode()


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(route, "RETRY_SECONDS", (0.01,) * 3)
    monkeypatch.setattr(dispatcher, "WINDOW_SECONDS", 10**9)  # so that no test straddles two


def test_a_failure_reaches_a_signed_webhook_and_a_function_once():
    Path("paging.py").write_text("def page(alert): open('paged', 'a').write(alert.data['app'])")
    rotating = f"whsec_{base64.b64encode(bytes(24)).decode()} {SECRET}"
    with (
        webhook() as receiver,
        serve_command(
            "--hook",
            "paging:page",
            RISKWAKE_WEBHOOK_URL=receiver.url,
            RISKWAKE_WEBHOOK_SECRET=rotating,
        ) as server,
    ):
        trace = server.export(team_run(error="card 4242 declined"), team_run())
        server.export(trace)
        server.post(f"/api/v1/runs/{trace.id}/feedback", json={"success": False})
        eventually(lambda: server.metric("riskwake_alerts_total", result="delivered") == 2)
        assert server.metric("riskwake_failures_total") == 1

    ((headers, body),) = receiver.received
    alert = Verifier(SECRET).verify(body, headers)
    assert (alert["type"], alert["data"]["suspects"]["top"]) == ("run.failed", 1)
    assert alert["data"]["url"] == f"{server.url}/runs/{trace.id}"
    assert b"4242 declined" not in body
    assert Path("paged").read_text() == "shop"


def test_retries_keep_the_id_and_follow_no_redirect():
    with (
        webhook(500, 302) as receiver,
        serving(destinations=[Webhook(receiver.url, [KEY])]) as server,
    ):
        server.export(team_run(error="no"))
        eventually(lambda: len(receiver.received) == 3)
    assert len({headers["webhook-id"] for headers, _ in receiver.received}) == 1


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_heeded_and_the_webhooks_address_is_never_logged(caplog, as_date):
    asked = formatdate(time.time() + 600, usegmt=True) if as_date else "600"
    caplog.set_level(logging.INFO)
    with (
        webhook(429, **{"retry-after": asked}) as receiver,
        serving(destinations=[hook := Webhook(receiver.url, [KEY])]) as server,
    ):
        server.export(team_run(error="no"))
        eventually(lambda: "will try again" in caplog.text)
        outbox, now = server.service.store.outbox, time.time_ns()
        due = [bool(outbox.take(hook.name, now + wait * 10**9, 0)) for wait in (300, 600)]
        server.export(team_run(error="no"))
        server.service._dispatcher.deliver_due()
    assert (due, len(receiver.received), receiver.url in caplog.text) == ([False, True], 1, False)


def test_an_alert_outlasts_a_restart(any_store, monkeypatch):
    monkeypatch.setattr(route, "RETRY_SECONDS", (0.2,) * 100)
    tried, paged = [], []

    def broken(alert):
        tried.append(alert)
        raise ConnectionError

    with serving(store=any_store, destinations=[Function("pager", broken)]) as server:
        server.export(team_run(error="no"))
        eventually(lambda: tried)
    with serving(store=any_store, destinations=[Function("pager", paged.append)]):
        assert eventually(lambda: paged) == tried[:1]


def test_a_receiver_that_is_gone_gets_no_more():
    paged = []
    with webhook(410) as receiver:
        destinations = [Webhook(receiver.url, [KEY]), Function("pager", paged.append)]
        with serving(destinations=destinations) as server:
            for count in (1, 2, 3):
                server.export(team_run(error="no"))
                eventually(lambda count=count: len(paged) == count and receiver.received)
    assert len(receiver.received) == 1


def test_a_flood_becomes_one_summary_and_hides_no_other_app(any_store):
    paged = []
    with serving(store=any_store, destinations=[Function("pager", paged.append)]) as server:
        for _ in range(2):
            server.export(*(team_run(error="no") for _ in range(20)))
        server.export(team_run("bank", error="no"))
        eventually(lambda: len(paged) == 11)
    summary = server.service.store.outbox.take("hook pager", 2**63 - 1, 2**63 - 1)
    server.service.store.close()
    assert [alert.data["app"] for alert in paged] == ["shop"] * 10 + ["bank"]
    assert json.loads(summary.body)["data"]["held"] == {"shop": {"run.failed": 30}}


def leave(store, monkeypatch, minutes_ago):
    """An app with no destination fails twelve times."""
    now = time.time_ns() - minutes_ago * 60 * 10**9
    failures = [RunFailed(Run(id=f"{minutes_ago}-{n}", app="shop")) for n in range(12)]
    with monkeypatch.context() as then, store.arrivals() as transaction:
        then.setattr(dispatcher, "WINDOW_SECONDS", 300)
        then.setattr(dispatcher, "time", SimpleNamespace(time_ns=lambda: now))
        dispatcher.AlertDispatcher(store.outbox, [], site=None).post(transaction.outbox, failures)


def test_alerts_left_for_a_server_neither_pile_up_nor_flood(any_store, monkeypatch):
    paged = []
    with closing(Store(any_store)) as store:
        for minutes_ago in (200, 100, 30, 20, 10):
            leave(store, monkeypatch, minutes_ago)
        assert store.outbox.waiting(["any server"]) == 3 * 11
        server = dispatcher.AlertDispatcher(
            store.outbox, [Function("pager", paged.append)], "http://site"
        )
        server.collect()
        server.deliver_due()
        summary = json.loads(store.outbox.take("hook pager", 2**63 - 1, 2**63 - 1).body)
    assert [a.data["run_id"][:3] for a in paged if a.type == "run.failed"] == ["10-"] * 10
    held = [each.data["held"] for each in paged if each.type == "alerts.held"]
    assert [*held, summary["data"]["held"]] == [{"shop": {"run.failed": n}} for n in (2, 2, 2, 20)]


def test_a_fault_in_locating_loses_neither_the_spans_nor_the_alert(monkeypatch, caplog):
    def broken(*_):
        raise ValueError("private words")

    paged = []
    with serving(destinations=[Function("pager", paged.append)]) as server:
        monkeypatch.setattr(server.service.profiles, "locate", broken)
        assert len(server.run(server.export(team_run(error="no")).id)["steps"]) == 3
        assert eventually(lambda: paged)[0].data["suspects"] is None
    assert ("ValueError in broken" in caplog.text, "private" in caplog.text) == (True, False)
