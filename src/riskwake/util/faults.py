"""No fault of ours reaches the app: it is logged once, and counted."""

import collections
import logging
import os
import re
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType

from prometheus_client import Counter

log = logging.getLogger("riskwake")

FAULTS = Counter("riskwake_faults", "Faults that were kept from the app.", ["component"])
DROPS = Counter("riskwake_dropped_events", "Events lost to a full queue or a fault.", ["queue"])

_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"
_RAISE = re.compile(r"raise \w+\(")
_MAX_REMEMBERED = 1000
_logged: set[object] = set()
losses: collections.Counter[str] = collections.Counter()
"""The events that this process has lost, by queue."""
collectors: list[list[Exception]] = []
"""`riskwake.testing.strict` gathers faults here, from every thread."""
withholding = threading.Event()
"""Set once an app has `content=False` or `redact`: an exception's message may quote its text."""


def count_loss(queue: str, events: int = 1) -> None:
    losses[queue] += events
    DROPS.labels(queue).inc(events)


@contextmanager
def losing(queue: str, events: int = 1) -> Iterator[None]:
    """As `contained`, where a fault costs this many events."""
    with contained(queue):
        yield
        return
    count_loss(queue, events)


def cause_of(error: Exception) -> str:
    """Safe to log: only our own messages are known to hold no text of the app's."""
    if type(error).__module__.startswith("riskwake."):
        return str(error)
    place = traceback.extract_tb(error.__traceback__)[-1:]
    if place and place[0].filename.startswith(_PACKAGE) and _RAISE.match(place[0].line or ""):
        return f"{type(error).__name__}: {error}"
    return type(error).__name__ + "".join(f" in {at.name}, line {at.lineno}" for at in place)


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
            _log_fault(self._component, error)
        return True


def _log_fault(component: str, error: Exception) -> None:
    if withholding.is_set():
        stack = "".join(traceback.format_tb(error.__traceback__))
        log.error("fault in %s; the app goes on\n%s%s", component, stack, cause_of(error))
    else:
        log.error("fault in %s; the app goes on", component, exc_info=error)
