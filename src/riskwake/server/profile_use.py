"""Which profile an app's new runs begin with, and who chose it."""

from typing import Literal, NamedTuple

from riskwake.model.run import Run
from riskwake.pipeline.intake.profile_cache import ProfileCache
from riskwake.store.store import Store


class InUse(NamedTuple):
    id: str | None
    source: Literal["pinned", "activated", "server"] | None
    """`pinned` is by `watch(profile=)`, and `server` by `riskwake serve --profile`."""
    fallback: str | None
    """The server's profile, if the app would get it with none activated."""


def profile_in_use(store: Store, cache: ProfileCache, app: str) -> InUse:
    newest = next(iter(store.runs(app=app, limit=1)), None)
    # An app that writes to the store itself never asks the server which profile to use.
    fallback = None if newest and store.catalogue.writes_directly(app) else cache.default_id
    if newest and _pinned(store, cache, newest):
        return InUse(newest.profile_id, "pinned", fallback)
    if history := store.profiles.history(app):
        return InUse(history[0], "activated", fallback)
    return InUse(fallback, "server" if fallback else None, fallback)


def _pinned(store: Store, cache: ProfileCache, run: Run) -> bool:
    """An app on 0.1.0 does not say so, but it then has a profile that nobody here gave it."""
    ours = {None, cache.default_id, *(e.profile_id for e in store.profiles.offered(run.app))}
    unknown = run.profile_id not in ours and not store.catalogue.spans_received(run.id)
    return run.profile_pinned or unknown
