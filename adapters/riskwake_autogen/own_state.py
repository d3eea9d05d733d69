"""Restores the fields of an app's own model context or termination condition.

Such an object may hold a container that the app lent it, such as a store of all sessions. So
within its containers only the entries that its own methods changed are put back, and in place.
"""

import types
from collections import deque
from collections.abc import Awaitable, Generator, Iterator, Mapping
from typing import Any, TypeVar

T = TypeVar("T")
Path = tuple[Any, ...]
"""An attribute's name, then keys of nested dicts."""

_COLLECTIONS = (list, set, deque)
_ABSENT = object()


@types.coroutine
def noting_changes(
    work: Awaitable[T], fields: dict[str, Any], changed: set[Path]
) -> Generator[Any, Any, T]:
    """Awaits a method. What changes while it is suspended is the work of other tasks."""
    steps = work.__await__()
    resume, given = steps.send, None
    while True:
        before = dict(_entries(fields))
        try:
            waiting_for = resume(given)
        except StopIteration as finished:
            result: T = finished.value
            return result
        finally:
            after = dict(_entries(fields))
            changed.update(
                path
                for path in before.keys() | after.keys()
                if before.get(path, _ABSENT) != after.get(path, _ABSENT)
            )
        try:
            resume, given = steps.send, (yield waiting_for)
        except BaseException as error:
            resume, given = steps.throw, error


def put_back(fields: dict[str, Any], saved: Mapping[str, Any], changed: set[Path]) -> None:
    for name, value in saved.items():
        if not isinstance(value, (dict, *_COLLECTIONS)) or type(fields.get(name)) is not type(
            value
        ):
            fields[name] = value
    for path in changed:
        if path[0] in saved:
            _put(fields, saved, path)


def _put(now: dict[Any, Any], saved: Mapping[Any, Any], path: Path) -> None:
    key, value = path[0], saved.get(path[0], _ABSENT)
    if value is _ABSENT:
        now.pop(key, None)
    elif type(now.get(key)) is not type(value) or now[key] is value:
        now[key] = value
    elif isinstance(value, dict):
        if path[1:]:
            _put(now[key], value, path[1:])
    elif isinstance(value, _COLLECTIONS):
        now[key].clear()
        (now[key].update if isinstance(value, set) else now[key].extend)(value)
    else:
        now[key] = value


def _entries(fields: Mapping[Any, Any], within: Path = ()) -> Iterator[tuple[Path, object]]:
    for key, value in list(fields.items()):
        path = (*within, key)
        if isinstance(value, dict) and len(path) < 8:
            yield path, dict
            yield from _entries(value, path)
        elif isinstance(value, _COLLECTIONS):
            yield path, list(map(id, value))
        else:
            yield path, value if isinstance(value, str | int | float) else id(value)
