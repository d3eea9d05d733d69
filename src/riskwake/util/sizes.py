"""Roughly how much memory a value holds, at a cost that does not grow with it."""

import sys
from collections import deque
from itertools import islice
from types import ModuleType
from typing import Any

_SAMPLE = 64
_OBJECT_BYTES = 100  # not `getsizeof`, for which a data frame walks all its rows


def approximate_size(value: Any, visits: int = 4096) -> int:
    """In bytes. A long collection is judged by its first items."""
    if isinstance(value, str | bytes | int | float | None):
        return sys.getsizeof(value)
    if isinstance(value, dict):
        return sys.getsizeof(value) + _of_items(value.values(), visits)
    if isinstance(value, list | tuple | set | frozenset | deque):
        return sys.getsizeof(value) + _of_items(value, visits)
    if isinstance(nbytes := getattr(value, "nbytes", None), int):  # an array
        return nbytes
    is_data = not (callable(value) or isinstance(value, ModuleType))
    fields = getattr(value, "__dict__", None) if is_data else None
    return _OBJECT_BYTES + (_of_items(fields.values(), visits) if fields else 0)


def _of_items(items: Any, visits: int) -> int:
    sample = list(islice(items, min(visits, _SAMPLE)))
    each = visits // max(2, len(sample))
    return sum(approximate_size(item, each) for item in sample) * len(items) // max(1, len(sample))
