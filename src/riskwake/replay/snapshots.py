"""Copies of a growing state that together cost little more than the last of them."""

import copy
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

State = TypeVar("State")


class Snapshot(Generic[State]):
    """A deep copy that shares with the `previous` one all that has not changed since.

    Sharing reaches through dicts, and covers lists that only grow. Instances of the `immutable`
    types are held as they are.
    """

    def __init__(
        self,
        state: State,
        previous: "Snapshot[Any] | None" = None,
        *,
        immutable: tuple[type, ...] = (),
    ) -> None:
        self._immutable: tuple[type, ...] = (str, int, float, type(None), *immutable)
        self._frozen: Any = self._freeze(state, previous._frozen if previous else None)

    def restore(self) -> State:
        """A fresh copy each time."""
        state: State = self._thaw(self._frozen)
        return state

    def _freeze(self, value: Any, earlier: Any) -> Any:
        if type(value) is list:
            items = earlier.items if isinstance(earlier, _Prefix) else []
            common = min(len(items), len(value))
            if not _equal(items[:common], value[:common]):
                items, common = [], 0
            items += map(self._copy, value[common:])
            return _Prefix(items, len(value))
        if type(value) is dict:
            before = earlier if type(earlier) is dict else {}
            return {key: self._freeze(item, before.get(key)) for key, item in value.items()}
        return self._copy(value)

    def _thaw(self, frozen: Any) -> Any:
        if isinstance(frozen, _Prefix):
            return self._copy(frozen.items[: frozen.length])
        if type(frozen) is dict:
            return {key: self._thaw(item) for key, item in frozen.items()}
        return self._copy(frozen)

    def _copy(self, value: Any) -> Any:
        if isinstance(value, self._immutable):
            return value
        if type(value) in (list, tuple):
            return type(value)(map(self._copy, value))
        if type(value) is dict:
            return {key: self._copy(item) for key, item in value.items()}
        return copy.deepcopy(value)


@dataclass(frozen=True, slots=True)
class _Prefix:
    items: list[Any]
    """Later snapshots append to it."""
    length: int


def _equal(left: list[Any], right: list[Any]) -> bool:
    try:
        return left == right
    except (ValueError, RuntimeError):  # arrays and tensors compare element by element
        return False
