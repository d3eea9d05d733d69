"""A store as an app's own process uses it, with no server. Opened off the app's path."""

import os
import threading
from dataclasses import dataclass

from riskwake.pipeline.alerts.destinations import destinations_from_environment
from riskwake.pipeline.alerts.dispatcher import AlertDispatcher
from riskwake.pipeline.intake.intake import Intake
from riskwake.pipeline.intake.profile_cache import ProfileCache
from riskwake.store.store import Store


@dataclass(frozen=True)
class Local:
    store: Store
    dispatcher: AlertDispatcher
    intake: Intake


_opened: dict[tuple[int, str], Local] = {}  # by process: a connection must not cross a fork
_locks: dict[tuple[int, str], threading.Lock] = {}


def open_local(url: str) -> Local:
    key = os.getpid(), url
    with _locks.setdefault(key, threading.Lock()):
        if key not in _opened:
            store = Store(url)
            dispatcher = AlertDispatcher(store.outbox, destinations_from_environment(), site=None)
            dispatcher.start()
            _opened[key] = Local(
                store, dispatcher, Intake(store, ProfileCache(store.profiles), dispatcher)
            )
        return _opened[key]
