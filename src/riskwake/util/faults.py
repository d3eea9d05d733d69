"""No fault of ours reaches the app: it is logged once, and counted."""

import logging
from types import TracebackType

from prometheus_client import Counter

log = logging.getLogger("riskwake")

FAULTS = Counter("riskwake_faults", "Faults that were kept from the app.", ["component"])
DROPS = Counter("riskwake_dropped_events", "Events lost to a full queue or a fault.", ["queue"])

_MAX_REMEMBERED = 1000
_logged: set[object] = set()
collectors: list[list[Exception]] = []
"""`riskwake.testing.strict` gathers faults here, from every thread."""


def warn_once(message: str) -> None:
    if _first_time(message):
        log.warning("%s", message)


def _first_time(key: object) -> bool:
    if key in _logged:
        return False
    if len(_logged) >= _MAX_REMEMBERED:
        _logged.clear()
    _logged.add(key)
    return True


class contained:
    """`with contained("store"):` swallows what its block raises."""

    __slots__ = ("_component",)

    def __init__(self, component: str) -> None:
        self._component = component

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> bool:
        if not isinstance(error, Exception):
            return False
        FAULTS.labels(self._component).inc()
        for collector in collectors:
            collector.append(error)
        if _first_time((self._component, kind)):
            log.error("fault in %s; the app goes on", self._component, exc_info=error)
        return True
