"""Holds a lease on each run that is being recovered, and closes those whose process died."""

import os
import weakref
from contextlib import suppress
from typing import TYPE_CHECKING

from riskwake.model.errors import StoreError
from riskwake.model.events import Event
from riskwake.monitor.settings import Settings
from riskwake.monitor.sinks.fanout import Sinks
from riskwake.pipeline.interrupted import close_interrupted
from riskwake.store.location import store_exists
from riskwake.util.background import Jobs
from riskwake.util.periodic import Periodic

if TYPE_CHECKING:
    from riskwake.monitor.local import Local

_WAIT_SECONDS, _TEND_SECONDS = 5.0, 15.0
_jobs = Jobs("leases")  # which `flush` and the exit wait for


class LeaseKeeper:
    def __init__(self, settings: Settings, sinks: Sinks) -> None:
        self._app, self._url, self._sinks = settings.app, settings.store, sinks
        self._held: set[str] = set()
        self._queued_in: int | None = None  # the process, since a fork inherits no queue
        self._rounds = Periodic("leases", _TEND_SECONDS, self._queue_round)

    def start(self) -> None:
        """Does nothing unless the process is new, or a fork."""
        self._rounds.start()

    def hold(self, run_id: str) -> None:
        self._held.add(run_id)
        self._sinks.store.after_writing(lambda local: local.store.leases.hold(run_id, self._app))

    def confirm(self, run_id: str) -> bool:
        """Blocks until the run's pending effects are durable, and says whether they are."""

        def has_them(local: "Local") -> bool:
            stored = local.store.load(run_id)
            return bool(stored and stored.run.pending_effects)

        stored = self._sinks.store.ask(has_them, _WAIT_SECONDS)
        return self._sinks.confirm_remote(_WAIT_SECONDS) or bool(stored)

    def release(self, run_id: str) -> None:
        if run_id in self._held:
            self._held.discard(run_id)
            self._sinks.store.after_writing(lambda local: local.store.leases.release(run_id))

    def _queue_round(self) -> None:
        if self._queued_in != os.getpid():
            self._queued_in = os.getpid()
            _jobs.submit(self._tend)

    def _tend(self) -> None:
        self._queued_in = None
        if not store_exists(self._url):
            return
        from riskwake.monitor.local import open_local

        with suppress(StoreError):  # the writer of runs reports a store that is in trouble
            store = open_local(self._url).store
            if self._held:
                store.leases.renew(list(self._held))
            close_interrupted(store, self._announce, self._app)

    def _announce(self, events: list[Event]) -> None:
        for event in events:
            self._sinks.publish(event)
        if not self._sinks.store.ask(lambda local: True, _WAIT_SECONDS):
            raise StoreError("the alert could not be stored")


_keepers: "weakref.WeakValueDictionary[tuple[str, str], LeaseKeeper]" = (
    weakref.WeakValueDictionary()
)


def lease_keeper(settings: Settings, sinks: Sinks) -> LeaseKeeper:
    """One for each app and store, since an app may call `watch` for every request."""
    key = settings.store, settings.app
    if (keeper := _keepers.get(key)) is None:
        keeper = _keepers[key] = LeaseKeeper(settings, sinks)
    keeper._sinks = sinks
    keeper._queue_round()
    return keeper
