"""What an alert says. It holds no message text, since it goes to pagers and chat rooms."""

import hashlib
import json
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from riskwake.model.events import AlarmRaised, AttentionNeeded, Event
from riskwake.pipeline.notices import RunFailed

TYPES = ("run.alarm", "run.failed", "run.attention")
_MAX_MESSAGE_CHARACTERS = 1000


@dataclass(frozen=True)
class Alert:
    id: str
    """The same on every try, so that a receiver can drop repeats."""
    type: str
    """One of `TYPES`, or `alerts.held`."""
    timestamp: str
    data: dict[str, Any]


def new_alert(type: str, identity: str, data: dict[str, Any]) -> Alert:
    digest = hashlib.sha256(f"{type} {identity}".encode()).hexdigest()
    return Alert(f"alert_{digest[:32]}", type, datetime.now(UTC).isoformat(), data)


def decoded(body: str) -> Alert:
    return Alert(**json.loads(body))


def encoded(alert: Alert) -> str:
    return json.dumps(vars(alert))


def linked(alert: Alert, site: str | None) -> Alert:
    """With the `url` of its page. `site` is the address of the pages."""
    page = f"/runs/{quote(alert.data['run_id'], safe='')}" if "run_id" in alert.data else ""
    return replace(alert, data=alert.data | {"url": site and site.rstrip("/") + page})


def alert_for(event: Event) -> Alert | None:
    if not isinstance(event, AlarmRaised | AttentionNeeded | RunFailed):
        return None
    run = event.run
    identity = f"{run.id} {run.started_ns}"
    data: dict[str, Any] = {
        "app": run.app,
        "run_id": run.id,
        "risk": run.risk,
        "profile_id": run.profile_id,
    }
    if isinstance(event, AlarmRaised):
        step = event.assessment
        found = {"risk": step.run_risk, "step": step.index, "agent": step.agent}
        return new_alert("run.alarm", identity, data | found | {"unusual": step.unusual})
    if isinstance(event, AttentionNeeded):
        message = event.message[:_MAX_MESSAGE_CHARACTERS]
        return new_alert("run.attention", identity + message, data | {"message": message})
    suspects = run.attempts[run.standing].suspects if run.attempts else None
    data["source"] = run.outcome and run.outcome.source
    data["suspects"] = suspects and {
        "first": suspects.first,
        "last": suspects.last,
        **suspects.model_dump(mode="json", include={"top", "guarantee", "reason"}),
    }
    return new_alert("run.failed", identity, data)
