"""An app's values as JSON and as text, without disturbing them."""

import dataclasses
import json
import math
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from riskwake.model.base import encodable
from riskwake.model.limits import MAX_NAME_LENGTH, MAX_NESTING, MAX_STEP_BYTES

# Four bytes a character at most, and room for the step's input and signals beside its content.
MAX_TEXT = MAX_STEP_BYTES // 16


def plain(value: Any) -> Any:
    """Unlike pydantic's conversion, this never uses up an iterator or calls a user's serializer."""
    return _plain(value, ())


def _plain(value: Any, within: tuple[int, ...]) -> Any:
    if isinstance(value, str):
        return encodable(str.__str__(value))
    if value is None or type(value) in (bool, int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if id(value) in within or len(within) >= MAX_NESTING // 2:
        return "…"
    path = (*within, id(value))
    if isinstance(value, BaseModel):
        value = vars(value)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {
            field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)
        }
    if isinstance(value, Mapping):
        return {encodable(str(key)): _plain(item, path) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, path) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((_plain(item, path) for item in value), key=str)
    return encodable(repr(value))


def as_text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(plain(value), ensure_ascii=False)
    return encodable(text[:MAX_TEXT])


def as_name(value: object) -> str:
    return encodable(str(value)).replace("\0", "")[:MAX_NAME_LENGTH] or "unnamed"
