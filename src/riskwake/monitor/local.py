"""A store as an app's own process uses it, with no server. Opened off the app's path."""

import os
import threading
from dataclasses import dataclass

from riskwake.monitor.alerts.courier import Courier
from riskwake.monitor.alerts.destinations import webhooks_from_environment
from riskwake.monitor.intake.intake import Intake
from riskwake.monitor.intake.shelf import Shelf
from riskwake.store.store import Store


@dataclass(frozen=True)
class Local:
    store: Store
    courier: Courier
    intake: Intake


_opened: dict[tuple[int, str], Local] = {}  # by process: a connection must not cross a fork
_locks: dict[tuple[int, str], threading.Lock] = {}


def open_local(url: str) -> Local:
    key = os.getpid(), url
    with _locks.setdefault(key, threading.Lock()):
        if key not in _opened:
            store = Store(url)
            courier = Courier(store.outbox, webhooks_from_environment(), site=None)
            courier.start()
            _opened[key] = Local(store, courier, Intake(store, Shelf(store.profiles), courier))
        return _opened[key]
