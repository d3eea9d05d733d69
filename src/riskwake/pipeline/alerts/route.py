"""Delivers one destination's alerts from the outbox, and tries again until they arrive."""

import random
import threading
import time

from riskwake.pipeline.alerts.alert import decoded
from riskwake.pipeline.alerts.destinations import Destination
from riskwake.pipeline.alerts.undelivered import Gone, Refused, Undelivered
from riskwake.pipeline.metrics.pipeline import ALERTS
from riskwake.store.outbox import Outbox, OutboxMessage
from riskwake.util.faults import cause_of, log
from riskwake.util.periodic import Periodic

RETRY_SECONDS = (2, 5, 15, 60, 300, 1800, 3600, 7200, 18_000, 36_000)
POLL_SECONDS = 0.5
_LEASE_SECONDS = 60
_SECOND = 10**9


class Route:
    """Each destination has a thread, so that a slow one holds up no other."""

    def __init__(self, outbox: Outbox, destination: Destination) -> None:
        self._outbox, self._destination = outbox, destination
        self.name, self.types = destination.name, destination.types
        self.gone = False
        self._quiet_until = 0.0
        self._busy = threading.Lock()
        self.rounds = Periodic("alerts", POLL_SECONDS, self.deliver_due)

    def deliver_due(self) -> None:
        with self._busy:
            while not self.gone and time.monotonic() >= self._quiet_until:
                now = time.time_ns()
                message = self._outbox.take(self.name, now, now + _LEASE_SECONDS * _SECOND)
                if message is None or not self._deliver(message):
                    return

    def _deliver(self, message: OutboxMessage) -> bool:
        try:
            self._destination.deliver(decoded(message.body))
        except Exception as error:
            self.gone = isinstance(error, Gone)
            asked = error.retry_after if isinstance(error, Undelivered) else 0
            self._quiet_until = time.monotonic() + asked  # for its other alerts too
            again = None if isinstance(error, Refused) else _next_try(message.tries, asked)
            self._outbox.settle(message, again=again)
            ALERTS.labels("retried" if again else "failed").inc()
            fate = "will try again" if again else "no more are sent" if self.gone else "gave up"
            log.warning("%s did not take %s: %s; %s", self.name, message.id, cause_of(error), fate)
            return False
        self._outbox.settle(message)
        ALERTS.labels("delivered").inc()
        return True


def _next_try(tries: int, asked: float) -> int | None:
    if tries > len(RETRY_SECONDS):
        return None
    seconds = max(asked, RETRY_SECONDS[tries - 1] * random.SystemRandom().uniform(0.5, 1))
    return time.time_ns() + int(seconds * _SECOND)
