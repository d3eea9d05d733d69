"""Reads a model's reply as a review. All of it is untrusted, so all of it is bounded."""

import re
from typing import Any

from riskwake.locate.judge_prompts import last_answer
from riskwake.model.base import encodable
from riskwake.model.review import Review, ReviewedStep
from riskwake.review.prompt import NO_FAILURE

_LONGEST_TEXT, _LONGEST_KIND, _MOST_SUSPECTS = 1200, 40, 20


def review_in(reply: str, steps: int, threshold: float) -> Review | None:
    """None without a `failure` from 0 to 1. Any other part that cannot be read is left out."""
    answer = last_answer(reply.replace("\xa0", " "), {"failure"})
    if answer is None or (failure := _number(answer["failure"], 1)) is None:
        return None
    return Review(
        reason=_text(answer.get("reason")),
        failure=failure,
        kind=_kind(answer.get("kind")),
        suspects=_suspects(answer.get("suspects"), steps),
        advice=_text(answer.get("advice")),
        failed=failure >= threshold,
    )


def _number(value: Any, most: float) -> float | None:
    if isinstance(value, bool):
        return None
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if 0 <= number <= most else None


def _text(value: Any) -> str | None:
    if not isinstance(value, str):
        return None
    text = encodable(value.replace("\0", " ")).strip()
    return (text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "…") or None


def _kind(value: Any) -> str | None:
    words = re.findall(r"[a-z]+", value.lower()) if isinstance(value, str) else []
    kind = "_".join(words)[:_LONGEST_KIND]
    return None if kind in ("", NO_FAILURE) else kind


def _suspects(listed: Any, steps: int) -> tuple[ReviewedStep, ...]:
    """Likeliest first."""
    found: dict[int, float] = {}
    for item in listed if isinstance(listed, list) else ():
        if isinstance(item, dict):
            step, chance = _number(item.get("step"), steps - 1), _number(item.get("probability"), 1)
            if step is not None and step.is_integer() and chance is not None:
                found.setdefault(int(step), chance)
    ranked = sorted(found.items(), key=lambda pair: -pair[1])[:_MOST_SUSPECTS]
    return tuple(ReviewedStep(step=step, probability=chance) for step, chance in ranked)
