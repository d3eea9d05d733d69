"""Everything that receives a watched app's events."""

from dataclasses import replace
from functools import partial
from typing import Protocol

from riskwake.model.events import Event, RunEnded, RunStarted
from riskwake.model.run import Outcome
from riskwake.monitor.naming import known_as
from riskwake.monitor.privacy import Privacy
from riskwake.monitor.settings import Settings
from riskwake.monitor.sinks.announcing import AnnouncingSink
from riskwake.monitor.sinks.hooks import HookSink
from riskwake.monitor.sinks.remote import RemoteSink
from riskwake.monitor.sinks.reviews import ReviewSink
from riskwake.monitor.sinks.storage import StoreSink
from riskwake.monitor.sinks.tracing import SpanSink
from riskwake.util.exporters import content_opted_in, users_provider
from riskwake.util.faults import contained
from riskwake.util.lru import LRU

sinks_of_recent_runs: "LRU[Sinks]" = LRU(30_000)
"""By each name that feedback may give a run."""


class Sink(Protocol):
    """Both methods are called on the app's path, from any thread, and must not wait."""

    def publish(self, event: Event) -> None: ...

    def feedback(self, run_id: str, outcome: Outcome) -> None: ...


class Sinks:
    def __init__(self, settings: Settings) -> None:
        self.store = StoreSink(settings)
        for_exporters = Privacy(settings.content and content_opted_in(), settings.redact)
        self._spans = SpanSink(users_provider, for_exporters)
        self._all: dict[str, Sink] = {"store": self.store, "spans": self._spans}
        self._remote: RemoteSink | None = None
        if settings.endpoint:
            self._all["server"] = self._remote = RemoteSink(settings.endpoint, Privacy.of(settings))
        else:
            self._all["metrics"] = AnnouncingSink(self.store)
        if settings.hooks or callable(settings.on_alarm):
            self._all["hooks"] = HookSink(settings)
        if settings.review:
            # It stores and counts a review itself, by way of the intake.
            others = {k: sink for k, sink in self._all.items() if k not in ("store", "metrics")}
            self._all["reviews"] = ReviewSink(settings, self.store, partial(_publish, others))

    def publish(self, event: Event) -> None:
        if isinstance(event, RunEnded) and (trace_id := self._spans.trace_id(event.run.id)):
            event = replace(event, run=known_as(event.run, [trace_id]))
        if isinstance(event, RunStarted | RunEnded):
            run = event.run
            for name in filter(None, (run.id, run.conversation_id, *run.external_ids)):
                sinks_of_recent_runs.put(name, self)
        _publish(self._all, event)

    def record(self, event: Event) -> None:
        """Updates the event's run in the store and at the server. Nobody else hears of it."""
        for name in self._all.keys() & {"store", "server"}:
            with contained(name):
                self._all[name].publish(event)

    def confirm_remote(self, timeout: float) -> bool:
        """Blocks. Whether a server has acknowledged all that was published so far."""
        return self._remote is not None and self._remote.confirm(timeout)

    def feedback(self, run_id: str, outcome: Outcome) -> None:
        for name, sink in self._all.items():
            with contained(name):
                sink.feedback(run_id, outcome)


def _publish(sinks: dict[str, Sink], event: Event) -> None:
    for name, sink in sinks.items():
        with contained(name):
            sink.publish(event)
