"""Text that was cut to fit."""


class Excerpt(str):
    """It remembers what it was cut from, since `redact` would not know half of a secret."""

    source: str
