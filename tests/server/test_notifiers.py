"""Apprise's own Slack and PagerDuty plugins, pointed at receivers on loopback."""

import json

import pytest
from apprise.plugins import pagerduty, slack
from services import eventually
from traffic import serving, team_run, webhook

from riskwake.model.errors import InputError
from riskwake.pipeline.alerts import route
from riskwake.pipeline.alerts.alert import new_alert
from riskwake.pipeline.alerts.destinations import Webhook, destinations_from_environment
from riskwake.pipeline.alerts.undelivered import Refused

SLACK = "slack://T0000/B0000/s3cretS3cret"
PAGERDUTY = "pagerduty://r0uting@apikey"


@pytest.fixture
def configured(monkeypatch):
    def destinations(setting, receiver):
        monkeypatch.setattr(slack.NotifySlack, "webhook_url", receiver.url)
        monkeypatch.setitem(
            pagerduty.PAGERDUTY_API_LOOKUP, pagerduty.PagerDutyRegion.US, receiver.url
        )
        monkeypatch.setattr("apprise.URLBase.throttle", lambda *_, **__: None)
        monkeypatch.setenv("RISKWAKE_NOTIFY_URL", setting)
        return destinations_from_environment()

    return destinations


def test_each_service_gets_the_types_that_it_asked_for_in_its_own_form(configured):
    with webhook(body=b"ok") as receiver:
        chat, pager = configured(f"{SLACK} attention={PAGERDUTY}", receiver)
        with serving(destinations=[chat, pager]) as server:
            trace = server.export(team_run("<!channel> [x](y)", error="card 4242"))
            eventually(lambda: receiver.received)
            eventually(lambda: not server.service.store.outbox.waiting([chat.name, pager.name]))
        data = {
            "app": "shop",
            "run_id": "r",
            "message": "book was not undone" * 99,
            "url": "http://s",
        }
        pager.deliver(new_alert("run.attention", "r", data))
    said, paged = (body.decode() for _, body in receiver.received)
    assert f"{server.url}/runs/{trace.id}" in said
    assert "The likeliest cause is step 1" in said
    assert not any(text in said for text in ("card 4242", "<!channel>", "[x]"))
    event = json.loads(paged)
    assert (event["routing_key"], event["payload"]["severity"]) == ("r0uting", "critical")
    summary = event["payload"]["summary"]
    assert summary.startswith("shop: run r needs attention")
    assert (summary.endswith("http://s"), len(summary) < 1024) == (True, True)


@pytest.mark.parametrize("kind", ["slack", "webhook"])
def test_a_permanent_refusal_is_not_retried_and_a_passing_one_is(
    kind, configured, monkeypatch, caplog
):
    monkeypatch.setattr(route, "RETRY_SECONDS", (0.01,) * 3)
    with webhook(403, 503, 429, body=b"ok") as receiver:
        (chat,) = configured(SLACK, receiver)
        destination = chat if kind == "slack" else Webhook(receiver.url, [bytes(32)])
        with serving(destinations=[destination]) as server:
            for requests in (1, 4):
                server.export(team_run(error="no"))
                eventually(lambda: not server.service.store.outbox.waiting([destination.name]))
                assert len(receiver.received) == requests
    assert ("answered 403; gave up" in caplog.text, "s3cret" in caplog.text) == (True, False)


def test_alarms_and_summaries_have_words_too(configured):
    with webhook(200, 400) as receiver:
        (pager,) = configured(PAGERDUTY, receiver)
        data = {"app": "shop", "run_id": "r", "risk": 0.8, "step": 2, "agent": "writer"}
        pager.deliver(new_alert("run.alarm", "r", data))
        with pytest.raises(Refused):
            pager.deliver(new_alert("alerts.held", "", {"held": {"shop": {"run.failed": 30}}}))
    alarm, held = (body for _, body in receiver.received)
    assert (b"0.80 at step 2 (writer)" in alarm, b"30 run.failed in shop" in held) == (True, True)


@pytest.mark.parametrize(
    "setting", ["slack://s3cret", "s3cret", f"urgent={SLACK}", f"{SLACK},{SLACK}"]
)
def test_a_bad_address_is_refused_at_the_start_and_not_quoted(monkeypatch, setting, caplog):
    monkeypatch.setenv("RISKWAKE_NOTIFY_URL", setting)
    with pytest.raises(InputError, match="RISKWAKE_NOTIFY_URL") as refused:
        destinations_from_environment()
    assert "s3cret" not in str(refused.value) + caplog.text
