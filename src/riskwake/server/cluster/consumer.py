"""A worker's loop: entries go to the same intake as in one process, and only then are settled."""

import time
from collections.abc import Sequence

from riskwake.model.errors import StoreError
from riskwake.pipeline.intake.intake import Intake
from riskwake.server.cluster import batches
from riskwake.server.cluster.streams import Entry, Streams
from riskwake.store.store import Store
from riskwake.util.faults import FAULTS, cause_of, log

MAX_DELIVERIES = 5
_ENTRIES_PER_SHARD = 4
_ROUND_SECONDS = 1.0


class Consumer:
    def __init__(
        self, streams: Streams, intake: Intake, store: Store, claim_seconds: float
    ) -> None:
        self._streams, self._intake, self._store = streams, intake, store
        self._claim_seconds = claim_seconds
        self._reclaim_at = 0.0
        self._store_failed = False

    def work(self) -> None:
        """Until the streams are empty, or for about a second."""
        began = time.monotonic()
        if began >= self._reclaim_at or self._store_failed:
            # A delivery that the store cannot take must not count against the entry.
            self._store.ping()
            self._store_failed, self._reclaim_at = False, began + self._claim_seconds / 4
            self._reclaim()
        while time.monotonic() - began < _ROUND_SECONDS:
            if not (entries := self._streams.take(_ENTRIES_PER_SHARD)):
                return
            self._handle(entries)

    def _reclaim(self) -> None:
        for entry, deliveries in self._streams.reclaim(self._claim_seconds):
            if deliveries >= MAX_DELIVERIES:
                self._dead_letter(entry, f"no worker finished it in {deliveries} deliveries")
            else:
                self._handle([entry])

    def _handle(self, entries: Sequence[Entry]) -> None:
        try:
            self._intake.accept([span for e in entries for span in batches.unpack(e.batch)])
        except Exception as error:
            if isinstance(error, StoreError):
                self._store_failed = True
                self._store.ping()  # raises if it is down or full, and the entries then wait
            if len(entries) > 1:
                for entry in entries:
                    self._handle([entry])
            elif isinstance(error, StoreError):
                FAULTS.labels("store").inc()
                log.warning("%s; entry %s will be delivered again", error, entries[0].id)
            else:
                self._dead_letter(entries[0], cause_of(error))
        else:
            self._streams.settle(entries)

    def _dead_letter(self, entry: Entry, reason: str) -> None:
        log.error("entry %s of shard %s is now a dead letter: %s", entry.id, entry.shard, reason)
        self._streams.dead_letter(entry, reason)
