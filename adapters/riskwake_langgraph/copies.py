"""Copies of an app's values that later mutation cannot reach. They never leave the process."""

import copy
import pickle
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from riskwake.adapter import plain

T = TypeVar("T")


class Copy(Generic[T]):
    """Exact, unlike a checkpoint: tuples stay tuples. What cannot be copied is shared."""

    __slots__ = ("_pickled", "_value")

    def __init__(self, value: T) -> None:
        self._pickled = _pickled(value)  # several times faster than a deep copy
        self._value = _copy(value) if self._pickled is None else value

    def restore(self) -> T:
        value: T
        try:
            value = _copy(self._value) if self._pickled is None else pickle.loads(self._pickled)
        except Exception:  # some exceptions, for one, can be written but not read back
            value = _copy(self._value)
        return value


def fields_of(state: Any) -> Mapping[str, Any]:
    if isinstance(state, Mapping):
        return state
    return getattr(state, "__dict__", None) or {"__root__": state}


class Fingerprint:
    """Tells whether a node changed its input in place, which its writes would not show."""

    def __init__(self, state: Any) -> None:
        self._before = {key: (value, _print(value)) for key, value in fields_of(state).items()}

    def changed_beyond(self, written: Mapping[str, Any]) -> bool:
        return any(
            written.get(key) is not value and _print(value) != before
            for key, (value, before) in self._before.items()
        )


def _print(value: Any) -> Any:
    return value if isinstance(value, str) else _pickled(value) or plain(value)


def _pickled(value: Any) -> bytes | None:
    try:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    except Exception:
        return None


def _copy(value: Any) -> Any:
    try:
        return copy.deepcopy(value)
    except Exception:
        if type(value) is dict:
            return {key: _copy(item) for key, item in value.items()}
        return type(value)(map(_copy, value)) if type(value) in (list, tuple) else value
