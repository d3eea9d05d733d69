"""The answer to "where did it go wrong?"."""

from riskwake.model.base import Record
from riskwake.model.label import Origin

DEFAULT_ALPHA = 0.2
"""The share of failures in which a set may miss the error."""


class Guarantee(Record):
    """The set holds the labelled step in at least 1 − alpha of failed runs like these n."""

    alpha: float
    n: int
    origin: Origin


class Suspects(Record):
    steps: tuple[int, ...]
    top: int | None
    """The step that the scorer ranks highest. It need not be in the set."""
    guarantee: Guarantee | None = None
    reason: str | None = None
    """Why there is no guarantee."""
    alpha: float | None = None
    """What the set was found at, with a guarantee or without. 0.1.0 did not record it."""

    @property
    def first(self) -> int | None:
        return min(self.steps, default=None)

    @property
    def last(self) -> int | None:
        return max(self.steps, default=None)


def unguaranteed(suspects: Suspects, reason: str) -> Suspects:
    """Withdraws the guarantee. A reason that is already there stands."""
    return suspects.replace(guarantee=None, reason=suspects.reason or reason)
