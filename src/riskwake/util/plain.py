"""An app's values as JSON and as text, without disturbing them.

Unlike pydantic's conversion, this never uses up an iterator or calls a user's serializer.
"""

import dataclasses
import json
import math
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from pydantic import BaseModel

from riskwake.model.base import encodable
from riskwake.model.excerpt import Excerpt
from riskwake.model.limits import MAX_NAME_LENGTH, MAX_NESTING, MAX_STEP_BYTES
from riskwake.util import binary
from riskwake.util.hidden import HIDDEN, Hidden, hidden_fields

# Four bytes a character at most, and room for the step's input and signals beside its content.
MAX_TEXT = MAX_STEP_BYTES // 16
_PAST_THE_CUT = 2**16
"""How much more of a string that is cut `redact` gets to see."""


def plain(value: Any) -> Any:
    """All of it, as JSON."""
    return _Whole().convert(value, ())


def shown(value: Any, *, redacted: bool = False) -> Any:
    """As JSON for a record: bounded, with placeholders for hidden fields and binary data.

    Until it is `redacted`, a string that does not fit keeps more, for `redact` to see.
    """
    return _Shown(MAX_TEXT, 0 if redacted else _PAST_THE_CUT).convert(value, ())


def as_text(value: Any, limit: int = MAX_TEXT, *, max_items: int | None = None) -> str:
    """At most `limit` characters, at a cost that does not grow with what is left out.

    `max_items` cuts each collection in the value, so that a long one does not crowd out the rest.
    """
    if type(value) is str and len(value) <= min(limit, MAX_TEXT):
        return encodable(binary.without_encoded_files(value))
    if isinstance(value, Excerpt):
        value = value.source
    kept = _Shown(limit, _PAST_THE_CUT, max_items).convert(value, ())
    text = kept if isinstance(value, str) else json.dumps(kept, ensure_ascii=False)
    if len(text) <= limit:
        return text
    excerpt = Excerpt(text[:limit])
    excerpt.rest = text[limit:]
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
        if isinstance(value, list | tuple):
            return self._list(value, path)
        if isinstance(value, Hidden):
            return self._hidden(value.value, within)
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
        return {encodable(str(key)): self.convert(item, path) for key, item in items.items()}

    def _fields(self, schema: type, fields: dict[str, Any]) -> dict[str, Any]:
        return fields

    def _hidden(self, value: Any, within: tuple[int, ...]) -> Any:
        return self.convert(value, within)

    def _text(self, text: str) -> str:
        return encodable(text)

    def _other(self, value: Any) -> str:
        return self._text(repr(value))


class _Shown(_Whole):
    """Stops once the JSON of what it has converted is longer than the limit."""

    def __init__(self, limit: int, past_the_cut: int, max_items: int | None = None) -> None:
        self._room, self._past_the_cut, self._max_items = limit, past_the_cut, max_items

    def _list(self, items: Any, path: tuple[int, ...]) -> list[Any]:
        kept = [self.convert(item, path) for item in self._while_there_is_room(items)]
        return kept if len(kept) == len(items) else [*kept, f"… {len(items):,} in all"]

    def _dict(self, items: Mapping[Any, Any], path: tuple[int, ...]) -> dict[str, Any]:
        kept = {
            self._text(str(key)): self.convert(binary.placeholder(items, key) or item, path)
            for key, item in self._while_there_is_room(items.items())
        }
        return kept if len(kept) == len(items) else kept | {"…": f"{len(items):,} in all"}

    def _while_there_is_room(self, items: Iterable[Any]) -> Iterable[Any]:
        for item in islice(items, self._max_items):
            if self._room < 0:
                return
            self._room -= 3  # the shortest value, and its separator
            yield item

    def _fields(self, schema: type, fields: dict[str, Any]) -> dict[str, Any]:
        return fields | dict.fromkeys(hidden_fields(schema) & fields.keys(), HIDDEN)

    def _hidden(self, value: Any, within: tuple[int, ...]) -> Any:
        return HIDDEN

    def _text(self, text: str) -> str:
        text = binary.without_encoded_files(text[: MAX_TEXT + _PAST_THE_CUT])
        text = text[: max(0, self._room) + self._past_the_cut]
        self._room -= len(text)
        return encodable(text)

    def _other(self, value: Any) -> str:
        if isinstance(value, bytes | bytearray | memoryview) and len(value) > binary.SHORTEST:
            return f"[{len(value):,} bytes]"
        return super()._other(value)
