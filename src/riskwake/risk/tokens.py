"""Where in a message the model hesitated. A mean hides the one token that matters."""

import math
from typing import NamedTuple

from riskwake.model.step import Signals, Step
from riskwake.risk.signals import mean_logprob
from riskwake.risk.text import tokenise

_FLOOR = 0.01


class Hesitation(NamedTuple):
    """Surprisals, on a log scale that starts at 0 for certain or unknown."""

    doubt_stated: float = 0.0
    doubt_entropy: float = 0.0
    doubt_mean: float = 0.0
    doubt_total: float = 0.0
    doubt_worst: float = 0.0
    doubt_first: float = 0.0
    doubt_digits: float = 0.0
    doubt_worst_digit: float = 0.0
    doubt_last_number: float = 0.0
    doubt_new_numbers: float = 0.0
    """Of the numbers that the step was not given: those that it worked out or made up."""
    doubt_before_number: float = 0.0


_UNKNOWN = Hesitation()


def _scaled(surprisal: float | None) -> float:
    return math.log1p(min(abs(surprisal or 0.0), 1e6) / _FLOOR)


def hesitation(step: Step) -> Hesitation:
    signals = step.signals
    if signals is None:
        return _UNKNOWN
    logprobs = signals.token_logprobs or ()
    mean = mean_logprob(signals)
    numbers = _numbers(signals)
    given = set(tokenise(step.input or "")) if numbers else set()
    return Hesitation(
        doubt_stated=_scaled(None if signals.confidence is None else 1 - signals.confidence),
        doubt_entropy=_scaled(signals.entropy),
        doubt_mean=_scaled(mean),
        doubt_total=_scaled((mean or 0) * (len(logprobs) or signals.n_tokens or 0)),
        doubt_worst=_scaled(min(logprobs, default=signals.min_logprob)),
        doubt_first=_scaled(logprobs[0] if logprobs else None),
        doubt_digits=_scaled(sum(sum(number.logprobs) for number in numbers)),
        doubt_worst_digit=_scaled(min((min(number.logprobs) for number in numbers), default=0)),
        doubt_last_number=_scaled(sum(numbers[-1].logprobs) if numbers else None),
        doubt_new_numbers=_scaled(sum(sum(n.logprobs) for n in numbers if n.text not in given)),
        doubt_before_number=_scaled(numbers[-1].lead_in if numbers else None),
    )


class _Number(NamedTuple):
    text: str
    logprobs: list[float]
    lead_in: float


def _numbers(signals: Signals) -> list[_Number]:
    """Stretches of digit tokens, since a tokeniser cuts one number into several."""
    numbers: list[_Number] = []
    inside, before = False, 0.0
    for token, logprob in zip(signals.tokens or (), signals.token_logprobs or (), strict=False):
        digits = token.lstrip()
        if not digits.isdigit():
            inside = False
        elif inside and digits == token:
            text, logprobs, lead_in = numbers[-1]
            logprobs.append(logprob)
            numbers[-1] = _Number(text + digits, logprobs, lead_in)
        else:
            numbers.append(_Number(digits, [logprob], before))
            inside = True
        before = logprob
    return numbers
