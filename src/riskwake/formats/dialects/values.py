"""Attribute values of whatever type a client chose, as the type that we need or as None."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

from pydantic_core import from_json

from riskwake.model.base import encodable
from riskwake.model.limits import MAX_NAME_LENGTH, MAX_STEP_BYTES

REDACTED = frozenset({"__REDACTED__", "[REDACTED]", "<redacted>", "<elided>"})
MAX_CHARACTERS = MAX_STEP_BYTES // 4
_MAX_PARSED = 2 * MAX_STEP_BYTES
_MAX_KEY_PARTS = 8
_NO = ("false", "0", "no", "none", "null")
_YES = ("true", "1", "yes")
_DECIMAL_COMMA = re.compile(r"-?(0,\d+|\d+,(\d{1,2}|\d{4,}))")  # 1,234 may be thousands


def parsed(value: Any) -> Any:
    """A string's JSON, or a structured value as it is. JSON that was cut short is None."""
    if not isinstance(value, str):
        return value
    try:
        return from_json(value) if len(value) <= _MAX_PARSED else None
    except (TypeError, ValueError):
        return None


def payload(value: Any) -> Any:
    """As `parsed`, but plain text stays, and JSON that was encoded again is decoded again."""
    for _ in range(3):
        if not isinstance(value, str) or value[:1] not in ("{", "[", '"', "n"):
            break
        if (inner := parsed(value)) is None:
            return None if value == "null" else value
        value = inner
    return value


def arguments(value: Any) -> Any:
    """What a decorated function was given, out of `{"args": …, "kwargs": …}`."""
    if not isinstance(value, dict) or value.keys() != {"args", "kwargs"}:
        return value
    given = items(value["args"])
    if given and value["kwargs"]:
        return value
    return given[0] if len(given) == 1 else given or value["kwargs"]


def under(attributes: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    return {key[len(prefix) :]: v for key, v in attributes.items() if key.startswith(prefix)}


def mapping(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def items(value: Any) -> list[Any]:
    if isinstance(value, (list, tuple)):
        return list(value)
    return [] if value is None else [value]


def first(fields: Mapping[str, Any], *keys: str) -> Any:
    for key in keys:
        if (value := fields.get(key)) is not None:
            return value
    return None


def text(value: Any) -> str | None:
    if value is None:
        return None
    if not isinstance(value, str):
        value = json.dumps(value, ensure_ascii=False, default=str)
    return None if value in REDACTED else encodable(value[:MAX_CHARACTERS])


def name(value: Any) -> str | None:
    if value is None or not isinstance(value, (str, int)):
        return None
    return encodable(str(value)[:MAX_NAME_LENGTH]).replace("\0", "").strip() or None


def error_type(error: Any) -> str | None:
    """From a flag, however it is spelled, or the error's type."""
    said = text(error or None)
    word = said and said.strip().lower()
    return None if word in _NO else "error" if word in _YES else said


def number(value: Any) -> float | None:
    if isinstance(value, str) and _DECIMAL_COMMA.fullmatch(value):  # as a spreadsheet saves it
        value = value.replace(",", ".")
    try:
        given = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return given if math.isfinite(given) else None


def count(value: Any) -> int | None:
    given = number(value) if isinstance(value, str) else value
    return int(given) if isinstance(given, (int, float)) and 0 <= given < 2**53 else None


def numbered(attributes: Mapping[str, Any], prefix: str) -> list[Any]:
    """The list that was flattened into `prefix.0.role`, `prefix.0.calls.1.name` and so on."""
    tree: dict[str, Any] = {}
    start = f"{prefix}."
    for key, value in attributes.items():
        if key.startswith(start):
            *path, leaf = key[len(start) :].split(".", _MAX_KEY_PARTS)
            branch = tree
            for part in path:
                if not isinstance(branch.get(part), dict):
                    branch[part] = {}
                branch = branch[part]
            branch[leaf] = None if isinstance(value, dict) else value
    listed = _with_lists(tree)
    return listed if isinstance(listed, list) else []


def _with_lists(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    if tree and all(key.isdecimal() for key in tree):
        return [_with_lists(tree[key]) for key in sorted(tree, key=lambda key: (len(key), key))]
    return {key: _with_lists(value) for key, value in tree.items()}
