"""What the stages of a fit share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

Progress = Callable[[Sequence[Any], str], Iterable[Any]]
"""Wraps long work, given its items and a description."""


def silently(items: Sequence[Any], description: str) -> Iterable[Any]:
    return items


@dataclass(frozen=True)
class FitOptions:
    """How to fit. What the profile itself must remember is in `RiskSettings`."""

    oracle_supervision: bool = False
    """Also train IE-Prop with its senders' true labels."""


@dataclass
class FitLog:
    """What a fit did and what it could not, in words for the user."""

    progress: Progress = silently
    fitted: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """Each says what would enable it."""
