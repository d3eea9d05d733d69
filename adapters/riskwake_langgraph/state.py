"""A node's input, whatever its schema: its fields, and whether the node changed them in place."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from riskwake.replay.mutation import MutationCheck

if TYPE_CHECKING:  # callbacks.py needs this module where the internals do not fit
    from riskwake_langgraph.internals import Task


def fields_of(state: Any) -> Mapping[str, Any]:
    if isinstance(state, Mapping):
        return state
    if dataclasses.is_dataclass(state):  # one with slots has no __dict__
        return {field.name: getattr(state, field.name, None) for field in dataclasses.fields(state)}
    return getattr(state, "__dict__", None) or {"__root__": state}


class InputCheck:
    """Made before a task runs."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._before = [
            (key, value, MutationCheck(value), _size(value))
            for key, value in fields_of(task.input).items()
        ]

    def changed_beyond(self, written: Mapping[str, Any]) -> bool:
        """Whether the task changed its input in a way that its writes would not bring back."""
        return any(
            (_size(value) < size and self._task.is_merged(key))
            if written.get(key) is value
            else check.changed()
            for key, value, check, size in self._before
        )


def _size(value: Any) -> int:
    return len(value) if isinstance(value, list | dict | set) else 0
