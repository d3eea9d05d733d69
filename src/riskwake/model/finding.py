"""A named reason to doubt a step."""

from riskwake.model.base import Name, Record, Text


class Finding(Record):
    rule: Name
    message: Text
    """In plain words, and with no text of the app's."""
    evidence: Text | None = None
    """The app's text that the rule fired on. `redact` and `content=False` apply to it."""
