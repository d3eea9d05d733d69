"""Notices a change made in place, at a cost that does not grow with the value.

It covers all of a value made of up to `_ROOM` lists, dicts and objects. Of a collection that would
not fit, it covers the length and a sample: the first items, the last, and some in between.
"""

import dataclasses
import pickle
import zlib
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import islice
from operator import is_
from typing import Any
from uuid import UUID

from pydantic import BaseModel

_ROOM = 2000
_ITEMS_A_UNIT, _OBJECT_UNITS = 16, 4  # what costs as much as looking into one small container
_MAX_ITEMS = 10_000
_SAMPLE_END, _SAMPLE_BETWEEN = 24, 16
_BYTES_A_UNIT, _BUFFER_END = 128, 2**17
_COLLECTIONS = (dict, list, tuple, set, frozenset, deque)
_IMMUTABLE = frozenset(
    (
        str,
        bytes,
        int,
        float,
        bool,
        type(None),
        object,
        date,
        datetime,
        time,
        timedelta,
        Decimal,
        UUID,
    )
)


class MutationCheck:
    def __init__(self, value: Any) -> None:
        self._containers: list[tuple[Any, int, Sequence[Any]]] = []
        self._objects: list[tuple[Any, _Checksum]] = []
        room, seen = _ROOM, set()
        waiting = deque(() if type(value) in _IMMUTABLE else (value,))
        while waiting and room > 0:
            if id(item := waiting.popleft()) in seen:
                continue
            seen.add(id(item))
            if (contents := _contents(item)) is None:
                self._objects.append((item, digest := _digest(item)))
                room -= _OBJECT_UNITS + digest.length // _BYTES_A_UNIT
                continue
            self._containers.append((item, *contents))
            room -= 1 + len(contents[1]) // _ITEMS_A_UNIT
            inner = [part for part in contents[1] if type(part) not in _IMMUTABLE]
            waiting += inner if len(inner) <= room else _sample(inner)

    def changed(self) -> bool:
        for container, length, items in self._containers:
            length_now, items_now = _contents(container) or (-1, ())
            if length_now != length or not (
                all(map(is_, items_now, items)) or all(map(_is_or_copies, items_now, items))
            ):
                return True
        return any(_digest(item) != digest for item, digest in self._objects)


def _is_or_copies(now: Any, before: Any) -> bool:
    """A new list of the very same items is no change. LangChain's approvals assign one."""
    if type(now) is list and type(before) is list:
        return len(now) == len(before) and all(map(is_, now, before))
    return now is before


def _contents(value: Any) -> tuple[int, Sequence[Any]] | None:
    """Its length, and the items to watch. None for an object that is no plain container."""
    if not isinstance(value, _COLLECTIONS):
        if isinstance(value, BaseModel):
            fields = vars(value) | (value.__pydantic_extra__ or {})
            return len(fields), (*fields.values(), value.__pydantic_private__)
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return 0, [getattr(value, field.name, None) for field in dataclasses.fields(value)]
        return None
    if (length := len(value)) <= _MAX_ITEMS:
        return length, (*value, *value.values()) if isinstance(value, dict) else tuple(value)
    if isinstance(value, list | tuple):
        return length, _sample(value)
    items = value.values() if isinstance(value, dict) else value
    last = () if isinstance(items, set | frozenset) else islice(reversed(items), _SAMPLE_END)
    return length, (*islice(items, _SAMPLE_END), *last)


def _sample(items: Sequence[Any]) -> Sequence[Any]:
    between = items[:: max(1, len(items) // _SAMPLE_BETWEEN)]
    return (*items[:_SAMPLE_END], *items[-_SAMPLE_END:], *between)


class _Full(Exception):
    pass


@dataclasses.dataclass
class _Checksum:
    """A file for a pickler, which stops it once enough has been seen."""

    value: int = 0
    length: int = 0

    def write(self, data: Any) -> None:
        view = pickle.PickleBuffer(data).raw()
        for end in (view[:_BUFFER_END], view[_BUFFER_END:][-_BUFFER_END:]):
            self.value = zlib.crc32(end, self.value)
            self.length += len(end)
        if self.length >= _ROOM * _BYTES_A_UNIT:
            raise _Full


def _digest(value: Any) -> _Checksum:
    """Empty for a handle, such as a client or a lock: it is shared, and no part of the state."""
    checksum = _Checksum()
    if type(value).__module__ not in ("asyncio.queues", "asyncio.locks"):
        try:
            with suppress(_Full):
                pickle.Pickler(checksum, 5, buffer_callback=checksum.write).dump(value)
        except Exception:
            return _Checksum()
    return checksum
