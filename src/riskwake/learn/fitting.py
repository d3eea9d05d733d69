"""What the stages of a fit share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

Progress = Callable[[Sequence[Any], str], Iterable[Any]]
"""Wraps long work, given its items and a description."""


def silently(items: Sequence[Any], description: str) -> Iterable[Any]:
    return items


@dataclass
class FitLog:
    """What a fit did and what it could not, in words for the user."""

    progress: Progress = silently
    fitted: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """Each says what would enable it."""
