"""Which profile a new run begins with. A run keeps that one to its end."""

import threading
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote

from riskwake.formats.profile_bundle import unpack
from riskwake.formats.profile_file import load_profile
from riskwake.model.errors import StoreError
from riskwake.model.profile import Profile
from riskwake.monitor.endpoint import Endpoint, Refused
from riskwake.monitor.settings import Settings
from riskwake.monitor.sinks.storage import StoreSink
from riskwake.pipeline.prepared import Prepared, prepare
from riskwake.store.location import store_exists
from riskwake.util.periodic import Periodic
from riskwake.util.threads import in_thread, set_up

__all__ = ["Prepared", "Profiles"]

POLL_SECONDS = 2.0
_FIRST_ANSWER_SECONDS = 2.0
_APPS_FOLLOWED = 32


class Profiles:
    """The profile that `watch` was given, or else whichever is active for the app."""

    def __init__(self, settings: Settings) -> None:
        self._source: _Given | _Active
        self._answered, self._deadline = threading.Event(), 0.0
        if settings.profile:
            self._source = _Given(_read(Path(settings.profile)), StoreSink(settings))
        else:
            self._source = _active(settings.app, settings.store, settings.endpoint)
            self._answered, self._deadline = self._source.answered, self._source.deadline

    def current(self) -> Prepared:
        """Waits only in a process's first moments, so that a script's first run has it."""
        if self._is_awaited():
            set_up(self._wait)
        return self._source.current()

    async def ready(self) -> None:
        """Does that waiting off the event loop."""
        if self._is_awaited():
            await in_thread(self._wait)

    def _is_awaited(self) -> bool:
        return time.monotonic() < self._deadline and not self._answered.is_set()

    def _wait(self) -> None:
        self._answered.wait(self._deadline - time.monotonic())


def _read(folder: Path) -> Prepared:
    """Once for as long as its files stay the same, since an app may `watch` for every request."""
    with suppress(OSError):
        files = sorted(folder.iterdir())
        return _read_version(folder.absolute(), *((f.name, f.stat().st_ctime_ns) for f in files))
    return prepare(load_profile(folder))


@lru_cache(_APPS_FOLLOWED)
def _read_version(folder: Path, *version: object) -> Prepared:
    return prepare(load_profile(folder))


class _Given:
    def __init__(self, prepared: Prepared, store: StoreSink) -> None:
        self._prepared = prepared
        self._unsaved = [store] if prepared.model.profile.id else []

    def current(self) -> Prepared:
        with suppress(IndexError):  # the store needs it to locate in these runs later
            profile = self._prepared.model.profile
            self._unsaved.pop().after_writing(lambda local: local.store.profiles.save(profile))
        return self._prepared


class _Active:
    def __init__(self, app: str, store: str, endpoint: str | None) -> None:
        self._app, self._store = app, store
        self._endpoint = Endpoint(endpoint) if endpoint else None
        self._prepared = prepare(Profile())
        self._polling = Periodic("profiles", POLL_SECONDS, self._poll)
        self.answered, self.deadline = self._polling.has_run, 0.0
        if self._endpoint or store_exists(self._store):
            self.deadline = time.monotonic() + _FIRST_ANSWER_SECONDS
            self._polling.start()

    def current(self) -> Prepared:
        self._polling.start()
        return self._prepared

    def _poll(self) -> None:
        # The sinks report a store or server that is down. Meanwhile the last profile serves.
        with suppress(StoreError, Refused):
            if self._endpoint:
                self._ask_server(self._endpoint)
            elif store_exists(self._store):
                self._ask_store()

    def _ask_server(self, endpoint: Endpoint) -> None:
        path = f"/api/v1/apps/{quote(self._app, safe='')}/profile"
        active = endpoint.get(path).json()["profile_id"]
        if active != self._prepared.model.profile.id:
            bundle = active and endpoint.get(f"/api/v1/profiles/{active}").content
            self._prepared = prepare(unpack(bundle) if bundle else Profile())

    def _ask_store(self) -> None:
        from riskwake.monitor.local import open_local

        profiles = open_local(self._store).store.profiles
        active = profiles.active().get(self._app)
        if active != self._prepared.model.profile.id:
            self._prepared = prepare((profiles.load(active) if active else None) or Profile())


_active = lru_cache(_APPS_FOLLOWED)(_Active)
