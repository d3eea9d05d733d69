"""Local uncertainty, from 0 to 1, out of what a model reveals."""

import math
from collections.abc import Callable
from statistics import fmean

from riskwake.model.risk_profile import Signal
from riskwake.model.step import Signals

# Only its logarithm counts, so real vocabularies (32,000 to 260,000) are within 15% of this.
ASSUMED_VOCABULARY = 50_000
_MAX_NATS = 50.0  # providers write -9999 for a token that they did not rank


def verbalised(signals: Signals) -> float | None:
    return None if signals.confidence is None else 1 - signals.confidence


def mean_logprob(signals: Signals) -> float | None:
    if signals.mean_logprob is None and signals.token_logprobs:
        return sum(signals.token_logprobs) / len(signals.token_logprobs)
    return signals.mean_logprob


def msp(signals: Signals) -> float | None:
    mean = mean_logprob(signals)
    return None if mean is None else -math.expm1(mean)


def entropy(signals: Signals) -> float | None:
    if signals.entropy is None:
        return None
    return min(1.0, signals.entropy / math.log(signals.vocabulary_size or ASSUMED_VOCABULARY))


def topk_entropy(signals: Signals) -> float | None:
    per_token = [_normalised_entropy(top) for top in signals.top_logprobs or () if top]
    return fmean(per_token) if per_token else None


def _normalised_entropy(logprobs: tuple[float, ...]) -> float:
    masses = [math.exp(logprob) for logprob in logprobs]
    masses.append(1 - sum(masses))  # all the tokens not listed, as one
    return min(1.0, -sum(p * math.log(p) for p in masses if p > 0) / math.log(len(masses)))


def predictive_entropy(signals: Signals | None) -> float:
    """RUPA's local term, in nats. The mean surprisal of sampled tokens estimates it."""
    if signals is None:
        return 0.0
    if signals.entropy is not None:
        return min(signals.entropy, _MAX_NATS)
    if (mean := mean_logprob(signals)) is not None:
        return min(-mean, _MAX_NATS)
    return verbalised(signals) or 0.0


_IN_ORDER_OF_PREFERENCE: dict[Signal, Callable[[Signals], float | None]] = {
    "verbalised": verbalised,
    "msp": msp,
    "topk_entropy": topk_entropy,
    "entropy": entropy,
}


def uncertainty(signals: Signals | None, prefer: Signal | None) -> tuple[Signal, float] | None:
    """The best signal that the step has, and its value."""
    if signals is not None:
        for name in ([prefer] if prefer else []) + list(_IN_ORDER_OF_PREFERENCE):
            if (value := _IN_ORDER_OF_PREFERENCE[name](signals)) is not None:
                return name, value
    return None
