"""Keeps the fields that an app's state hides out of its steps."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

from riskwake.util.hidden import HIDDEN, Hidden, hidden_fields

__all__ = ["HIDDEN", "hidden_in", "masked"]


def hidden_in(schemas: Iterable[object]) -> set[str]:
    return {
        name for schema in schemas if isinstance(schema, type) for name in hidden_fields(schema)
    }


def masked(state: Any, hidden: Set[str]) -> Any:
    """A record of the result shows none of these keys' values. An undo function still gets them."""
    if not (hidden and isinstance(state, Mapping)):
        return state
    return {key: Hidden(value) if key in hidden else value for key, value in state.items()}
