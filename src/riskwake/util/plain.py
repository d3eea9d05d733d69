"""An app's values as JSON and as text, without disturbing them.

Unlike pydantic's conversion, this never uses up an iterator or calls a user's serializer.
"""

import dataclasses
import hashlib
import json
import math
import os
from collections import deque
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from pydantic import BaseModel

from riskwake.model.base import encodable
from riskwake.model.excerpt import Excerpt
from riskwake.model.limits import MAX_NAME_LENGTH, MAX_NESTING, MAX_STEP_BYTES
from riskwake.util import binary
from riskwake.util.hidden import HIDDEN, hidden_fields

# Four bytes a character at most, and room for the step's input and signals beside its content.
MAX_TEXT = MAX_STEP_BYTES // 16
_PAST_THE_CUT = MAX_TEXT
"""How much more of a string that is cut `redact` gets to see."""
_SALT = os.urandom(16)


def plain(value: Any, *, whole: bool = False) -> Any:
    """As JSON. Hidden fields and binary data become placeholders, unless it is wanted `whole`."""
    return (_Whole() if whole else _Masked()).convert(value, ())


def as_text(value: Any, limit: int = MAX_TEXT, *, max_items: int | None = None) -> str:
    """At most `limit` characters, at a cost that does not grow with what is left out.

    `max_items` cuts each collection in the value, so that a long one does not crowd out the rest.
    """
    if isinstance(value, Excerpt):
        value = value.source
    shown = _Bounded(limit, max_items).convert(value, ())
    text = shown if isinstance(value, str) else json.dumps(shown, ensure_ascii=False)
    if len(text) <= limit:
        return text
    excerpt = Excerpt(text[:limit])
    excerpt.source = text
    return excerpt


def as_name(value: object) -> str:
    return encodable(str(value)).replace("\0", "")[:MAX_NAME_LENGTH] or "unnamed"


class _Whole:
    def convert(self, value: Any, within: tuple[int, ...]) -> Any:
        if isinstance(value, str):
            return self._text(str.__str__(value))
        if value is None or type(value) in (bool, int):
            return value
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else str(value)
        if id(value) in within or len(within) >= MAX_NESTING // 2:
            return "…"
        path = (*within, id(value))
        if isinstance(value, list | tuple | deque):
            return self._list(value, path)
        if isinstance(value, BaseModel):
            value = self._fields(type(value), vars(value))
        elif dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = {f.name: getattr(value, f.name, None) for f in dataclasses.fields(value)}
            value = self._fields(type(value), fields)
        if isinstance(value, Mapping):
            return self._dict(value, path)
        if isinstance(value, set | frozenset):
            return sorted(self._list(value, path), key=str)
        return self._other(value)

    def _list(self, items: Any, path: tuple[int, ...]) -> list[Any]:
        return [self.convert(item, path) for item in items]

    def _dict(self, items: Mapping[Any, Any], path: tuple[int, ...]) -> dict[str, Any]:
        return {encodable(str(key)): self._entry(items, key, path) for key in items}

    def _entry(self, items: Mapping[Any, Any], key: Any, path: tuple[int, ...]) -> Any:
        return self.convert(items[key], path)

    def _fields(self, schema: type, fields: dict[str, Any]) -> dict[str, Any]:
        return fields

    def _text(self, text: str) -> str:
        return encodable(text)

    def _other(self, value: Any) -> str:
        return self._text(repr(value))


class _Masked(_Whole):
    def _entry(self, items: Mapping[Any, Any], key: Any, path: tuple[int, ...]) -> Any:
        item = items[key]
        is_long = isinstance(item, str) and len(item) > binary.SHORTEST
        if is_long and (placeholder := binary.block_placeholder(items, key, item)):
            return self._instead(item, placeholder)
        return self.convert(item, path)

    def _fields(self, schema: type, fields: dict[str, Any]) -> dict[str, Any]:
        hidden = hidden_fields(schema) & fields.keys()
        return fields | {name: self._instead(fields[name], HIDDEN) for name in hidden}

    def _text(self, text: str) -> str:
        if len(text) > binary.SHORTEST and (shown := binary.without_encoded_files(text)) != text:
            text = self._instead(text, shown)
        return encodable(text)

    def _other(self, value: Any) -> str:
        if isinstance(value, bytes | bytearray | memoryview) and len(value) > binary.SHORTEST:
            return self._instead(value, f"[{len(value):,} bytes]")
        return super()._other(value)

    def _instead(self, value: Any, placeholder: str) -> str:
        """With a tag that tells nothing of the value, so that two calls that differ still do."""
        data = value if isinstance(value, bytes) else json.dumps(plain(value, whole=True)).encode()
        return f"{placeholder} #{hashlib.blake2b(data, digest_size=6, key=_SALT).hexdigest()}"


class _Bounded(_Masked):
    """Stops once the JSON of what it has converted is longer than the limit."""

    def __init__(self, limit: int, max_items: int | None) -> None:
        self._room, self._max_items = limit, max_items

    def _list(self, items: Any, path: tuple[int, ...]) -> list[Any]:
        shown = [self.convert(item, path) for item in self._while_there_is_room(items)]
        return shown if len(shown) == len(items) else [*shown, f"… {len(items):,} in all"]

    def _dict(self, items: Mapping[Any, Any], path: tuple[int, ...]) -> dict[str, Any]:
        keys = self._while_there_is_room(items)
        shown = {self._text(str(key)): self._entry(items, key, path) for key in keys}
        return shown if len(shown) == len(items) else shown | {"…": f"{len(items):,} in all"}

    def _while_there_is_room(self, items: Iterable[Any]) -> Iterable[Any]:
        for item in islice(items, self._max_items):
            if self._room < 0:
                return
            self._room -= 3  # the shortest value, and its separator
            yield item

    def _text(self, text: str) -> str:
        text = super()._text(text[: max(0, self._room) + _PAST_THE_CUT])
        self._room -= len(text)
        return text

    def _instead(self, value: Any, placeholder: str) -> str:
        return placeholder
