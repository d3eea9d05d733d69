"""A method called again and again, on a thread that lasts as long as its owner."""

import logging
import threading
import weakref
from collections.abc import Callable

from riskwake.util.faults import FAULTS, cause_of, log


class Periodic:
    def __init__(self, name: str, seconds: float, method: Callable[[], object]) -> None:
        self._name, self._seconds = name, seconds
        self._method = weakref.WeakMethod(method)
        self._stopped = threading.Event()
        self._thread: threading.Thread | None = None
        self.has_run = threading.Event()

    @property
    def stopped(self) -> bool:
        return self._stopped.is_set()

    def start(self) -> None:
        """Does nothing if it is running. After a fork it is not."""
        if not self._stopped.is_set() and not (self._thread and self._thread.is_alive()):
            self._thread = threading.Thread(target=self._repeat, name=f"riskwake-{self._name}")
            self._thread.daemon = True
            self._thread.start()

    def stop(self, timeout: float = 5) -> None:
        self._stopped.set()
        if self._thread is not None:
            self._thread.join(timeout)

    def _repeat(self) -> None:
        failing = False
        while (method := self._method()) is not None:
            try:
                method()
                failing = False
            except Exception as error:
                FAULTS.labels(self._name).inc()
                level = logging.DEBUG if failing else logging.WARNING
                log.log(level, "%s: %s; trying again", self._name, cause_of(error))
                failing = True
            del method
            self.has_run.set()
            if self._stopped.wait(self._seconds):
                return
