"""Which profile a new run begins with. A run keeps that one to its end."""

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
from riskwake.store.location import is_postgresql, sqlite_path
from riskwake.util.periodic import Periodic

__all__ = ["Prepared", "Profiles"]

POLL_SECONDS = 2.0
_FIRST_ANSWER_SECONDS = 2.0
_APPS_FOLLOWED = 32


class Profiles:
    """The profile that `watch` was given, or else whichever is active for the app."""

    def __init__(self, settings: Settings) -> None:
        self._source: _Given | _Active
        if settings.profile:
            self._source = _Given(load_profile(Path(settings.profile)), StoreSink(settings))
        else:
            self._source = _active(settings.app, settings.store, settings.endpoint)

    def current(self) -> Prepared:
        """Called on the app's path, so it must not wait."""
        return self._source.current()


class _Given:
    def __init__(self, profile: Profile, store: StoreSink) -> None:
        self._prepared = prepare(profile)
        self._unsaved = [store] if profile.id else []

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
        if self._endpoint or self._store_exists():  # so that a short script's first run has it
            self._polling.start()
            self._polling.has_run.wait(_FIRST_ANSWER_SECONDS)

    def current(self) -> Prepared:
        self._polling.start()
        return self._prepared

    def _store_exists(self) -> bool:
        with suppress(OSError):
            return is_postgresql(self._store) or sqlite_path(self._store).exists()
        return False

    def _poll(self) -> None:
        # The sinks report a store or server that is down. Meanwhile the last profile serves.
        with suppress(StoreError, Refused):
            if self._endpoint:
                self._ask_server(self._endpoint)
            elif self._store_exists():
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
