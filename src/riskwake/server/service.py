"""All that the server is made of, but for its listeners."""

from prometheus_client import Gauge

from riskwake.model.events import Event
from riskwake.model.profile import Profile
from riskwake.pipeline.alerts.dispatcher import AlertDispatcher
from riskwake.pipeline.intake.intake import Intake
from riskwake.pipeline.intake.profile_cache import ProfileCache
from riskwake.pipeline.interrupted import close_interrupted
from riskwake.pipeline.metrics import calibration, causes, pipeline, recovery, runs
from riskwake.review.selection import Selector
from riskwake.server import auto_fit
from riskwake.server.auto_fit import AutoFit
from riskwake.server.profile_use import profile_in_use
from riskwake.server.receiver import Receiver
from riskwake.server.reviews import ReviewWorker
from riskwake.server.settings import ServerSettings
from riskwake.store.location import is_postgresql
from riskwake.store.store import Store
from riskwake.util.faults import warn_once
from riskwake.util.periodic import Periodic

MEASURE_SECONDS = 60

STORE_BYTES = Gauge("riskwake_store_bytes", "The size of the store, as retention measures it.")
STORE_LIMIT = Gauge("riskwake_store_limit_bytes", "The size that retention keeps the store within.")
OUTBOX = Gauge("riskwake_outbox_alerts", "Alerts that wait to be delivered.")


class Service:
    def __init__(self, settings: ServerSettings) -> None:
        self.settings = settings
        self.scraped = False
        """Somebody has read /metrics, and so would miss the runs that it does not count."""
        # A worker that freezes must lose its locks by the time that it loses its entries.
        idle_seconds = settings.claim_seconds if settings.role else None
        self.store = Store(settings.store, idle_seconds=idle_seconds)
        self.profiles = ProfileCache(self.store.profiles, settings.profile)
        self._dispatcher = AlertDispatcher(self.store.outbox, settings.destinations, settings.url)
        reviewer = settings.reviewer
        selector = Selector(reviewer.share, reviewer.riskiest) if reviewer else None
        self.intake = Intake(self.store, self.profiles, self._dispatcher, selector)
        self.reviewing = ReviewWorker(reviewer, self.store, self.intake) if reviewer else None
        self.receiver = Receiver(self.intake.accept, settings.max_body_bytes)
        # Measuring PostgreSQL's size reads every table.
        between_prunings = 600 if is_postgresql(settings.store) else 15
        self._auto_fit = AutoFit(self.store, self.profiles, settings.store)
        fitting = Periodic("auto-fit", auto_fit.CHECK_SECONDS, self._auto_fit.check)
        self._chores: tuple[Periodic, ...] = (
            *([fitting] if settings.auto_fit else []),
            Periodic("silence", min(1, settings.idle_seconds), self._attend),
            Periodic("retention", between_prunings, self._retain),
            Periodic("backfill", 1, self.store.backfill),
            Periodic("leases", 15, self._close_interrupted),
            Periodic("tidying", 600, self.store.tidy),
            Periodic("calibration", MEASURE_SECONDS, self._measure),
            *(self.reviewing.chores if self.reviewing else ()),
        )

    def start(self) -> None:
        STORE_LIMIT.set(self.settings.max_store_bytes)
        for app in self.store.catalogue.apps():
            if not self.store.catalogue.writes_directly(app):  # or its zeros would be untrue
                runs.introduce(app)
        self._dispatcher.start()
        for chore in self._chores:
            chore.start()

    def stop(self) -> None:
        for chore in self._chores:
            chore.stop()
        self._dispatcher.stop()
        self.store.close()

    def check_health(self) -> None:
        self.store.ping()

    def silence_seconds(self) -> float:
        return self.settings.idle_seconds

    def profile_in_use(self, app: str) -> Profile:
        return self.profiles.get(profile_in_use(self.store, self.profiles, app).id).model.profile

    def _measure(self) -> None:
        causes.measure(self.store)
        for app in self.store.catalogue.apps():
            calibration.measure(self.store, app, self.profile_in_use(app))
            recovery.measure(self.store, app)
            if self.scraped and self.store.catalogue.writes_directly(app):
                warn_once(
                    f"the newest run of {app!r} was imported, or stored by the app itself, so "
                    "/metrics here does not count it; an app sends its runs here with "
                    f"RISKWAKE_ENDPOINT={self.settings.url}"
                )

    def _attend(self) -> None:
        self.intake.end_silent_runs(self.silence_seconds())
        self._dispatcher.collect()
        OUTBOX.set(self._dispatcher.waiting())

    def _close_interrupted(self) -> None:
        def announce(events: list[Event]) -> None:
            with self.store.arrivals() as transaction:
                self._dispatcher.post(transaction.outbox, events)
            for event in events:
                runs.count(event)

        close_interrupted(self.store, announce)

    def _retain(self) -> None:
        limits = self.settings.max_store_bytes, self.settings.max_age_seconds
        pipeline.PRUNED.inc(self.store.prune(*limits))
        STORE_BYTES.set(self.store.used_bytes())
