"""Fits the coefficients that riskwake ships, on several corpora at once."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from riskwake.learn.examples import Example
from riskwake.learn.locating import any_label
from riskwake.learn.regression import log_loss, minimise
from riskwake.locate.default_scorer import default_features
from riskwake.locate.methods import softmax
from riskwake.risk import run_features
from riskwake.risk.arrays import Floats, sigmoid
from riskwake.risk.scorer import RiskModel

Corpus = Sequence[Example]

_FEATURES = (*run_features.SIGNS, *run_features.SIZES)
_DESCRIPTIVE = ("latest_call", "latest_write", "latest_question", "size_call")
"""They say what kind of run it is and where it has got to, which only a baseline needs."""
_FULL_VOTE = 40  # labelled failures
_SCORER_PENALTY = 0.05


class Priors(NamedTuple):
    """Where the weights start, and how firmly they are held there."""

    risk: Mapping[str, float]
    scorer: Mapping[str, float]
    penalty: float
    without_tools: float
    """The vote of a corpus that calls no tools."""


BY_HAND = Priors(
    risk={name: 0.35 for name in _FEATURES if name not in _DESCRIPTIVE}
    | dict.fromkeys(("count_finding", "count_unsure", "latest_unsure", "signalled"), 1.0)
    | {"latest_finding": 2.5, "latest_gave_up": 1.5},
    scorer={"has_finding": 1.0, "first_finding": 1.0},
    penalty=0.06,
    without_tools=0.3,
)
"""Those of the shipped weights. Rare signs have too few cases to be weighed by the data alone."""
NEUTRAL = [
    Priors(dict.fromkeys(_FEATURES, 0.0), {}, penalty, without_tools)
    for penalty in (0.002, 0.02, 0.2)
    for without_tools in (0.3, 1.0)
]
"""Candidates in which every feature starts at 0, and counts only if the given corpora say so."""


def run_risk(corpora: Sequence[Corpus], priors: Priors = BY_HAND) -> dict[str, float]:
    """Logistic regression with no negative weight. Each corpus has one vote, and its own bias."""
    names, prior = list(priors.risk), np.array(list(priors.risk.values()))
    columns = list(map(run_features.NAMES.index, names))
    tables = []
    for corpus in corpora:
        judged = [run for run in corpus if run.failed is not None]
        if len({run.failed for run in judged}) == 2:
            vote = 1 if uses_tools(corpus) else priors.without_tools
            rows = np.array([run.rows[-1, columns] for run in judged], np.float64)
            failed = np.array([run.failed for run in judged])
            tables.append((rows, failed, np.full(len(rows), vote / len(rows))))

    def loss(theta: Floats) -> tuple[float, Floats]:
        weights, biases = np.split(theta, [len(names)])
        value = priors.penalty / 2 * float((weights - prior) @ (weights - prior))
        gradient = np.append(priors.penalty * (weights - prior), 0 * biases)
        for number, (rows, failed, votes) in enumerate(tables):
            logits = rows @ weights + biases[number]
            errors = votes * (sigmoid(logits) - failed)
            value += log_loss(logits, failed, votes)
            gradient[: len(names)] += errors @ rows
            gradient[len(names) + number] = errors.sum()
        return value, gradient

    found = minimise(loss, np.append(prior, np.zeros(len(tables))), non_negative=len(names))
    return _named(names, found)


def step_scorer(corpora: Sequence[Corpus], priors: Priors = BY_HAND) -> dict[str, float]:
    """Each labelled failure chooses one of its agents' steps, since only those can be redone.

    Runs with signals do not use the weights.
    """
    model, names, choices = RiskModel(), [], []
    for corpus in corpora:
        labelled = [
            (run, decisive)
            for run in corpus
            if (decisive := any_label(run)) is not None
            and run.nodes[decisive].step.kind == "agent"
            and not any(node.step.uncertainty for node in run.nodes)
        ]
        for run, decisive in labelled:
            features = default_features(run.trace(run.assess(model)))
            names, rows = list(features), np.column_stack(list(features.values()))
            agents = [at for at, node in enumerate(run.nodes) if node.step.kind == "agent"]
            vote = 1 / max(len(labelled), _FULL_VOTE)
            choices.append((rows[agents], agents.index(decisive), vote))

    prior = np.array([priors.scorer.get(name, 0.0) for name in names])

    def loss(weights: Floats) -> tuple[float, Floats]:
        away = weights - prior
        value, gradient = _SCORER_PENALTY / 2 * float(away @ away), _SCORER_PENALTY * away
        for rows, decisive, vote in choices:
            chances = softmax(rows @ weights)
            value -= vote * np.log(chances[decisive])
            gradient += vote * (chances @ rows - rows[decisive])
        return value, gradient

    return _named(names, minimise(loss, prior))


def uses_tools(corpus: Corpus) -> bool:
    return any(node.step.calls for run in corpus for node in run.nodes)


def _named(names: Sequence[str], weights: Floats) -> dict[str, float]:
    return {name: round(weight, 2) for name, weight in zip(names, weights.tolist(), strict=False)}
