"""Nonconformity scores: a step stays in the set while its score is low enough."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from riskwake.locate.defaults import AGGREGATOR, METHOD, METHODS
from riskwake.model.errors import InputError
from riskwake.model.locate_profile import CalibrationRun
from riskwake.risk.arrays import Floats

FILTRATIONS = ("lf", "rf", "twf")
"""The methods that have an aggregator."""
_LENGTH_PENALTY = 0.1


def _penalty(scores: Floats) -> Floats:
    return np.asarray(_LENGTH_PENALTY * np.log(np.arange(1, len(scores) + 1)))


# Each takes the first scores of a run and the run's length, and gives a value for every prefix.
AGGREGATORS: dict[str, Callable[[Floats, int], Floats]] = {
    "sum": lambda scores, length: np.cumsum(scores) / length,
    "max": lambda scores, _: np.maximum.accumulate(scores),
    "logsumexp": lambda scores, _: np.logaddexp.accumulate(scores),
    "sum-penalty": lambda scores, length: np.cumsum(scores) / length + _penalty(scores),
    "max-penalty": lambda scores, _: np.maximum.accumulate(scores) + _penalty(scores),
}


@dataclass(frozen=True)
class Method:
    name: str = METHOD
    aggregator: str = AGGREGATOR

    def __post_init__(self) -> None:
        if self.name not in METHODS:
            raise InputError(f"unknown method {self.name!r}; choose from {', '.join(METHODS)}")
        if self.aggregator not in AGGREGATORS:
            choices = ", ".join(AGGREGATORS)
            raise InputError(f"unknown aggregator {self.aggregator!r}; choose from {choices}")
        if self.aggregator != AGGREGATOR and self.name not in FILTRATIONS:
            raise InputError(f"an aggregator applies only to the methods {', '.join(FILTRATIONS)}")

    @property
    def keeps_suffix(self) -> bool:
        return self.name in ("lf", "lf-tails")

    @property
    def lazy(self) -> bool:
        """Whether it can stop scoring steps as soon as one falls outside the set."""
        return self.name in ("lf", "rf")

    def __call__(self, scores: Floats, draw: float) -> Floats:
        """Each step's nonconformity. `draw` is the run's one uniform number."""
        aggregate, length = AGGREGATORS[self.aggregator], len(scores)
        match self.name:
            case "rf":
                return aggregate(scores, length)
            case "lf":
                return aggregate(scores[::-1], length)[::-1]
            case "twf":
                return np.maximum(aggregate(scores, length), aggregate(scores[::-1], length)[::-1])
            case "vcp":
                return 1 - shares(scores)
            case "crsvp":
                return _crsvp(shares(scores), draw)
            case "lf-tails":
                return _mass_before(shares(scores)[::-1])[::-1]
            case "window":
                return -length * _unimodal(shares(scores))
        return twf_tails(scores)

    def at_labels(self, runs: Sequence[CalibrationRun]) -> list[tuple[float, float]]:
        """The nonconformity of each run's decisive step, and the run's draw."""
        return [(float(self(np.array(r.scores), r.draw)[r.decisive]), r.draw) for r in runs]


def shares(scores: Floats) -> Floats:
    total = scores.sum()
    return scores / total if total > 0 else np.full(len(scores), 1 / len(scores))


def softmax(logits: Floats) -> Floats:
    return shares(np.exp(logits - logits.max()))


def twf_tails(scores: Floats) -> Floats:
    """Leaves the step's own mass out of both sides, so that suspicion does not count against it."""
    p = shares(scores)
    return np.maximum(_mass_before(p), _mass_before(p[::-1])[::-1])


def _mass_before(p: Floats) -> Floats:
    return np.concatenate(([0.0], np.cumsum(p[:-1])))


def _crsvp(p: Floats, draw: float) -> Floats:
    """Climbs a binary tree over the steps, from the likeliest leaf."""
    top, result, mass = int(p.argmax()), np.full(len(p), np.nan), 0.0
    for height in range((len(p) - 1).bit_length() + 1):
        start = top >> height << height
        node = slice(start, start + (1 << height))
        joining = np.isnan(result[node])
        gained = float(p[node][joining].sum())
        result[node][joining] = mass + draw * gained
        mass += gained
    return result


def _unimodal(p: Floats) -> Floats:
    """The nearest curve that rises to the peak and falls after it."""
    top = int(p.argmax())
    return np.concatenate((_rising(p[:top]), p[top : top + 1], _rising(p[:top:-1])[::-1]))


def _rising(values: Floats) -> Floats:
    """Pools adjacent violators. scipy can, but is too slow to import in an app's process."""
    means: list[float] = []
    sizes: list[int] = []
    for mean in values.tolist():
        size = 1
        while means and means[-1] > mean:
            mean = (mean * size + means.pop() * sizes[-1]) / (size + sizes[-1])
            size += sizes.pop()
        means.append(mean)
        sizes.append(size)
    return np.repeat(np.array(means), np.array(sizes, np.intp))
