"""A replica. All take spans in and serve the pages and the API; workers also score."""

from collections.abc import Sequence

from prometheus_client import Counter, Gauge

from riskwake.formats.otlp.span import Span, valid_ids
from riskwake.pipeline.intake.intake import Receipt
from riskwake.server.cluster import batches
from riskwake.server.cluster.consumer import Consumer
from riskwake.server.cluster.streams import Streams
from riskwake.server.receiver import Receiver
from riskwake.server.refusal import Refusal
from riskwake.server.service import Service
from riskwake.server.settings import ServerSettings
from riskwake.util.periodic import Periodic

_POLL_SECONDS, _MEASURE_SECONDS = 0.1, 5

QUEUED = Counter("riskwake_queued_spans", "Spans that were appended to the broker.")
ROLE = Gauge("riskwake_replica_info", "Always 1. Tells which roles are running.", ["role"])
# Every replica reads these from the broker, so take their `max`.
BACKLOG = Gauge("riskwake_backlog_entries", "Entries that wait for a worker, or are with one.")
BACKLOG_AGE = Gauge("riskwake_backlog_age_seconds", "The age of the oldest of them.")
DEAD = Gauge("riskwake_dead_letters", "Entries that no worker could handle.")


class Replica(Service):
    def __init__(self, settings: ServerSettings) -> None:
        assert settings.broker is not None
        self.streams = Streams(settings.broker)
        super().__init__(settings)
        self.receiver = Receiver(self._enqueue, settings.max_body_bytes)
        self._consumer = Consumer(self.streams, self.intake, self.store, settings.claim_seconds)
        watching = Periodic("broker", _MEASURE_SECONDS, self._measure_broker)
        working = Periodic("worker", _POLL_SECONDS, self._consumer.work)
        ROLE.labels(settings.role).set(1)
        is_worker = settings.role == "worker"
        self._chores = (*self._chores, watching, working) if is_worker else (watching,)

    def stop(self) -> None:
        super().stop()
        self.streams.close()

    def check_health(self) -> None:
        """A receiver can take spans in while the store is down, so it stays in rotation."""
        self.streams.backlog()
        if self.settings.role == "worker":
            super().check_health()

    def silence_seconds(self) -> float:
        """A run is not silent while its spans may be waiting in the broker."""
        return super().silence_seconds() + self.streams.backlog_seconds()

    def _enqueue(self, spans: Sequence[Span]) -> Receipt:
        if self.streams.backlog() >= self.settings.max_backlog:
            raise Refusal(503, "the workers are too far behind; send these spans again shortly")
        usable = [span for span in spans if valid_ids(span.trace_id, span.id)]
        self.streams.append(batches.pack(usable))
        QUEUED.inc(len(usable))
        receipt = Receipt()
        reason = "a trace id has 16 bytes and a span id 8, and neither is all zeros"
        receipt.reject(len(spans) - len(usable), reason)
        return receipt

    def _measure_broker(self) -> None:
        BACKLOG.set(self.streams.backlog())
        BACKLOG_AGE.set(self.streams.backlog_seconds())
        DEAD.set(self.streams.dead_count())
