"""A run's metadata, as short texts that can be stored and filtered on."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

from riskwake.util.plain import as_text

MAX_KEYS = 32
MAX_KEY_CHARACTERS = 128
MAX_VALUE_CHARACTERS = 256


def bounded(given: Mapping[Any, Any]) -> dict[str, str]:
    """The first keys that have a value. What is not a string is written as JSON."""
    known = ((key, value) for key, value in given.items() if key and value not in (None, ""))
    return {
        _short(key, MAX_KEY_CHARACTERS): _short(value, MAX_VALUE_CHARACTERS)
        for key, value in islice(known, MAX_KEYS)
    }


def _short(value: Any, length: int) -> str:
    text = as_text(value, length)
    return text.replace("\0", "") if "\0" in text else text  # a copy would be no Excerpt
