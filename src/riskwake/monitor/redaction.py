"""Shows `redact` each string as the app had it, however it has been escaped since."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from riskwake.model.base import encodable
from riskwake.model.excerpt import Excerpt

_ESCAPE = re.compile(r"""(?:\\u[0-9a-fA-F]{4})+|\\x[0-9a-fA-F]{2}|\\[nrtbf"'\\]""")


class Redaction:
    """For one text or value. It raises what `redact` raises."""

    def __init__(self, redact: Callable[[str], str]) -> None:
        self._redact = cache(redact)  # it may be slow, and a table repeats its keys

    def text(self, text: str) -> str:
        if isinstance(text, Excerpt):
            return self.text(text.source)[: len(text)]
        if (parsed := _parsed(text)) is not None:
            if (cleaned := self.json(parsed)) != parsed:
                text = json.dumps(cleaned, ensure_ascii=False)
            return encodable(self._redact(text))  # a pattern may know a value by its key
        text = encodable(self._redact(text))
        # JSON or a `repr` inside other text, as in an exception's message.
        unescaped = _ESCAPE.sub(_unescaped, text)
        if unescaped != text and (redacted := self.text(unescaped)) != unescaped:
            return redacted
        return text

    def json(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.text(key): self.json(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.json(item) for item in value]
        if value is None or isinstance(value, bool):
            return value
        cleaned = self.text(str(value))  # a card number is as often an integer as a string
        return value if cleaned == str(value) else cleaned


def _parsed(text: str) -> Any:
    if text.startswith(("{", "[", '"')):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return None


def _unescaped(found: re.Match[str]) -> str:
    in_json = found[0].replace("\\x", "\\u00").replace("\\'", "'")
    return encodable(json.loads(f'"{in_json}"'))
