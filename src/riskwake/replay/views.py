"""A watched app that is another view of the same object: one state, whichever is called."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Protocol

from riskwake.monitor.live.watcher import Watcher


class Watch(Protocol):
    """What a view keeps for itself, as `_riskwake_watch`."""

    watcher: Watcher
    base: Any
    """The app's own class."""


Methods = Callable[[Any], dict[str, Any]]
"""Takes the app's own class, and gives the methods that a view overrides."""


def watcher_of(app: object) -> Watcher | None:
    watch: Watch | None = getattr(app, "_riskwake_watch", None)
    return watch.watcher if watch else None


def view_of(app: Any, methods: Methods, watch: Callable[[Any], Watch]) -> Any:
    base: Any = app._riskwake_watch.base if watcher_of(app) else type(app)
    view: Any = object.__new__(_view_class(base, methods))
    view.__dict__, view._riskwake_watch = app.__dict__, watch(base)
    return view


@lru_cache(maxsize=256)
def _view_class(base: Any, methods: Methods) -> type:
    members = {name: getattr(base, name) for name in ("__module__", "__qualname__", "__doc__")}
    members |= {"__slots__": ("_riskwake_watch",), **methods(base)}
    subclass: type = type(base)(base.__name__, (base,), members)
    return subclass
