"""Copies of an app's values that later mutation cannot reach."""

import asyncio
import copy
import io
import pickle
import queue
from collections.abc import AsyncIterator, Coroutine, Iterable, Iterator, Mapping
from contextlib import suppress
from types import ModuleType
from typing import Any, Generic, TypeVar

from riskwake.util.storable import NotStorable, storable

T = TypeVar("T")

USED_UP = "the input holds an iterator, an open file or a queue, which a re-run would find used up"

_MAX_LOOKED_AT = 100_000
_SPLIT_DEPTH, _MAX_SPLIT_ITEMS = 4, 2000


@storable
class Copy(Generic[T]):
    """Exact, unlike a checkpoint: tuples stay tuples. What cannot be copied is shared.

    `Snapshot` would not do: it raises on a client or a lock, and its deep copies are too slow to
    make of each node's writes.
    """

    __slots__ = ("_pickled", "_value")

    def __init__(self, value: T) -> None:
        self._pickled = pickled(value)
        self._value = _copy(value) if self._pickled is None else value

    def __reduce__(self) -> tuple[Any, ...]:
        """By its value, so that whoever stores it can see what it holds."""
        if not self.intact:
            raise NotStorable("a large value was changed in place")
        return Copy, (self.restore(),)

    @property
    def faithful(self) -> bool:
        """False if it shares with the original something that reading uses up."""
        return self._pickled is not None or not is_used_up_by_reading(self._value)

    @property
    def intact(self) -> bool:
        """Whether it still holds what it was made of."""
        return True

    def restore(self) -> T:
        value: T
        try:
            value = _copy(self._value) if self._pickled is None else pickle.loads(self._pickled)
        except Exception:  # some exceptions, for one, can be written but not read back
            value = _copy(self._value)
        return value


class CopyPool:
    """Copies of successive states. What they share, down to a list's items, is held once."""

    def __init__(self) -> None:
        self._held: dict[bytes, Copy[Any]] = {}

    def freeze(self, value: Any, depth: int = _SPLIT_DEPTH) -> Any:
        if depth and type(value) in (dict, list, tuple) and len(value) <= _MAX_SPLIT_ITEMS:
            if type(value) is dict:
                return {key: self.freeze(item, depth - 1) for key, item in value.items()}
            return type(value)(self.freeze(item, depth - 1) for item in value)
        if value is None or type(value) in (bool, int, float):
            return value
        made = Copy(value)
        return made if made._pickled is None else self._held.setdefault(made._pickled, made)

    @classmethod
    def thaw(cls, frozen: Any) -> Any:
        if isinstance(frozen, dict):
            return {key: cls.thaw(item) for key, item in frozen.items()}
        if isinstance(frozen, list | tuple):
            return type(frozen)(map(cls.thaw, frozen))
        return frozen.restore() if isinstance(frozen, Copy) else frozen


def is_used_up_by_reading(value: Any) -> bool:
    """Whether it holds an iterator, an open file or a filled queue, other than in private."""
    seen: dict[int, object] = {}
    waiting = [value]
    while waiting and len(seen) < _MAX_LOOKED_AT:
        if isinstance(item := waiting.pop(), str | bytes | int | float | type) or id(item) in seen:
            continue
        seen[id(item)] = item
        if isinstance(item, io.IOBase):
            if item.closed or item.readable():
                return True
        elif isinstance(item, queue.Queue | queue.SimpleQueue | asyncio.Queue):
            if item.qsize():
                return True
        elif isinstance(item, Iterator | AsyncIterator | Coroutine):
            return True
        else:
            waiting += _contents(item)
    return False


def _contents(value: Any) -> Iterable[Any]:
    if isinstance(value, dict):
        return value.values()
    if isinstance(value, list | tuple | set | frozenset):
        return value
    if callable(value) or isinstance(value, ModuleType):
        return ()
    fields: Mapping[str, Any] = getattr(value, "__dict__", None) or {
        name: getattr(value, name, None) for name in getattr(type(value), "__slots__", ())
    }
    return [item for name, item in fields.items() if not name.startswith("_")]


def is_handle(value: Any) -> bool:
    """A sentinel, or an asyncio queue or lock: it can be copied, but the copy is of no use."""
    return type(value) is object or type(value).__module__ in ("asyncio.queues", "asyncio.locks")


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if is_handle(value):
            raise pickle.PicklingError
        return NotImplemented


def pickled(value: Any) -> bytes | None:
    buffer = io.BytesIO()
    try:
        _Pickler(buffer, pickle.HIGHEST_PROTOCOL).dump(value)
    except Exception:
        return None
    return buffer.getvalue()


def _copy(value: Any) -> Any:
    parts: dict[int, Any] = {}
    with suppress(Exception):
        copied = copy.deepcopy(value, parts)
        if not any(map(is_handle, parts.values())):
            return copied
    if type(value) is dict:
        return {key: _copy(item) for key, item in value.items()}
    return type(value)(map(_copy, value)) if type(value) in (list, tuple) else value
