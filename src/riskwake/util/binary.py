"""Placeholders for images and other binary data, which nobody can read as text."""

import re
from collections.abc import Mapping
from typing import Any

SHORTEST = 200
"""Shorter data is kept: it may be a hash or an id."""

# A data URL, or the base64 of a PNG, JPEG, GIF, WebP or PDF file's first bytes.
_ENCODED = re.compile(
    r"(?:data:(\w+)/[\w.+;=-]{1,100};base64,|iVBORw0KGgo|/9j/|R0lGOD|UklGR|(JVBERi0))"
    rf"[A-Za-z0-9+/]{{{SHORTEST},}}=*"
)
_TYPE_KEYS = ("mime_type", "mimeType", "media_type", "mediaType", "format")
_BASE64 = re.compile(rf"[A-Za-z0-9+/]{{{SHORTEST}}}")


def without_encoded_files(text: str) -> str:
    if len(text) <= SHORTEST or not _has_long_word(text):
        return text
    return _ENCODED.sub(lambda found: _label("file" if found[2] else found[1] or "image"), text)


def _has_long_word(text: str) -> bool:
    """Base64 has no spaces. Looking for them is many times quicker than the pattern."""
    space = -1
    while space + SHORTEST < len(text):
        if (space := text.rfind(" ", space + 1, space + 1 + SHORTEST)) < 0:
            return True
    return False


def placeholder(block: Mapping[Any, Any], key: object) -> str | None:
    """For the field in which a provider's content block holds its base64 data, if this is it."""
    if key not in ("base64", "b64_json", "data", "blob"):
        return None
    media_type = next((block[name] for name in _TYPE_KEYS if name in block), None)
    is_data = isinstance(block[key], str) and _BASE64.match(block[key])
    if not is_data or (media_type is None and key in ("data", "blob")):
        return None
    return _label(str(media_type).partition("/")[0])


def _label(kind: str) -> str:
    return f"[{kind if kind in ('image', 'audio', 'video') else 'file'}]"
