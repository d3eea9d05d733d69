"""Changes to an app's objects that last only while a watched call uses them."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from riskwake.adapter import Journal, speaker

_lock = threading.Lock()
_users: Counter[tuple[int, str]] = Counter()


class _Wrapped(partial[Any]):
    own: Any
    """What the app had itself set on the object, in place of its class's method."""


def current() -> Journal | None:
    """Work that outlives its call is left alone, unless its attempt was cut short."""
    here = speaker.get()
    if isinstance(here, Journal) and (here.recorder.active or here.recorder.ended):
        return here
    return None


@contextmanager
def wrapping(owner: Any, method: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """For what has no middleware. `wrapper` gets the object, its method and the arguments."""

    def put(present: bool) -> None:
        if present:
            wrapped = _Wrapped(wrapper, owner, getattr(owner, method))
            wrapped.own = vars(owner).get(method)
            setattr(owner, method, wrapped)
        elif own := getattr(vars(owner)[method], "own", None):
            setattr(owner, method, own)
        else:
            delattr(owner, method)

    with while_used(owner, method, put):
        yield


@contextmanager
def while_used(owner: object, what: str, put: Callable[[bool], None]) -> Iterator[None]:
    key = id(vars(owner)), what  # a watched app shares these with the original
    with _lock:
        if not _users[key]:
            put(True)
        _users[key] += 1
    try:
        yield
    finally:
        with _lock:
            _users[key] -= 1
            if not _users[key]:
                del _users[key]
                put(False)
