"""Posts alerts to the outbox without floods, and delivers them from it."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence

from riskwake.model.events import Event
from riskwake.pipeline.alerts.alert import Alert, alert_for, decoded, encoded, linked, new_alert
from riskwake.pipeline.alerts.destinations import Destination
from riskwake.pipeline.alerts.route import Route
from riskwake.pipeline.metrics.pipeline import ALERTS
from riskwake.store.outbox import Outbox, OutboxMessage, Posting
from riskwake.util.environment import setting

WINDOW_SECONDS = 300
MAX_PER_APP, MAX_IN_ALL = 10, 50
"""Alerts of one type in a window. The rest are counted, and reported in one alert at its end."""
LEFT_SECONDS = 3600
"""An alert that was left for a server longer ago than this is no longer news."""
_ANY_SERVER = "any server"
_SUMMARY = "alerts.held"
_MAX_HELD_APPS = 20
_SECOND = 10**9


class AlertDispatcher:
    def __init__(
        self, outbox: Outbox, destinations: Sequence[Destination], site: str | None
    ) -> None:
        """`site` is a server's address. An app's process has none."""
        self._outbox, self._site = outbox, site or setting("RISKWAKE_PUBLIC_URL")
        self._leaves_them = site is None and not destinations
        self._routes = [Route(outbox, destination) for destination in destinations]

    def start(self) -> None:
        for route in self._routes:
            route.rounds.start()

    def stop(self) -> None:
        for route in self._routes:
            route.rounds.stop()

    def deliver_due(self) -> None:
        for route in self._routes:
            route.deliver_due()

    def waiting(self) -> int:
        return self._outbox.waiting([route.name for route in self._routes])

    def post(self, posting: Posting, events: Iterable[Event]) -> None:
        """An app with no destination leaves its alerts for a server that shares its store."""
        found = map(alert_for, events) if self._leaves_them or self._routes else ()
        if alerts := [alert for alert in found if alert]:
            self._post(posting, alerts)

    def collect(self) -> None:
        """Takes over the alerts that apps have left."""
        now = time.time_ns()
        if self._open_routes():
            self._outbox.forward(
                _ANY_SERVER,
                range(now - LEFT_SECONDS * _SECOND, now),
                lambda posting, bodies: self._post(posting, [*map(decoded, bodies)]),
            )

    def _post(self, posting: Posting, alerts: list[Alert]) -> None:
        alerts = [linked(alert, self._site) for alert in alerts]
        for route in self._open_routes():
            taken = [alert for alert in alerts if not route.types or alert.type in route.types]
            self._post_to(posting, route.name, taken)
        if self._leaves_them:
            self._post_to(posting, _ANY_SERVER, alerts)
            posting.discard(_ANY_SERVER, time.time_ns() - LEFT_SECONDS * _SECOND)  # none may come

    def _open_routes(self) -> list[Route]:
        return [route for route in self._routes if not route.gone]

    def _post_to(self, posting: Posting, destination: str, alerts: list[Alert]) -> None:
        now = time.time_ns()
        opened = now - now % (WINDOW_SECONDS * _SECOND)
        sent = Counter(posting.topics_since(destination, opened))
        held = []
        for alert in alerts:
            topic = f"{alert.type} {alert.data.get('app')}"
            of_type = sum(n for each, n in sent.items() if each.startswith(f"{alert.type} "))
            too_many = sent[topic] >= MAX_PER_APP or of_type >= MAX_IN_ALL
            if too_many and alert.type != _SUMMARY:
                held.append(alert)
            else:
                sent[topic] += 1
                posting.post(
                    OutboxMessage(destination, alert.id, 0, encoded(alert)), topic, now, now
                )
        if held:
            summary = new_alert(_SUMMARY, f"{destination} {opened}", {"held": {}})
            summary = linked(summary, self._site)
            if earlier := posting.body(destination, summary.id):
                summary = decoded(earlier)
            _add_held(summary.data["held"], held)
            message = OutboxMessage(destination, summary.id, 0, encoded(summary))
            posting.post(message, summary.type, now, opened + (WINDOW_SECONDS + 1) * _SECOND)
            ALERTS.labels("held").inc(len(held))


def _add_held(by_app: dict[str, dict[str, int]], held: list[Alert]) -> None:
    for alert in held:
        app = alert.data["app"][:64]
        by_type = by_app.setdefault(
            app if app in by_app or len(by_app) < _MAX_HELD_APPS else "other", {}
        )
        by_type[alert.type] = by_type.get(alert.type, 0) + 1
