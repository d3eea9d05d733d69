"""Fits the coefficients that riskwake ships, on several corpora at once."""

from collections.abc import Sequence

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

_RISK_PENALTY, _SCORER_PENALTY = 0.06, 0.05
_WITHOUT_TOOLS = 0.3
"""The weight of a corpus that calls no tools."""
_FULL_VOTE = 40  # labelled failures
_DESCRIPTIVE = ("latest_call", "latest_write", "latest_question", "size_call")
"""They say what kind of run it is and where it has got to, which only a baseline needs."""
_PRIOR = 0.35
_PRIORS = {
    "latest_finding": 2.5,
    "latest_gave_up": 1.5,
    **dict.fromkeys(("count_finding", "count_unsure", "latest_unsure", "signalled"), 1.0),
}
"""Rare signs have too few cases to be weighed by the data alone."""
_SCORER_PRIORS = {"by_agent": 3.0, "has_finding": 1.0, "first_finding": 1.0}
"""Some annotators blame the user, but a rollback can only redo what agents said."""


def run_risk(corpora: Sequence[Corpus]) -> dict[str, float]:
    """Logistic regression with no negative weight. Each corpus has one vote, and its own bias."""
    names = [n for n in (*run_features.SIGNS, *run_features.SIZES) if n not in _DESCRIPTIVE]
    columns = list(map(run_features.NAMES.index, names))
    prior = np.array([_PRIORS.get(name, _PRIOR) for name in names])
    tables = []
    for corpus in corpora:
        judged = [run for run in corpus if run.failed is not None]
        if len({run.failed for run in judged}) == 2:
            vote = 1 if uses_tools(corpus) else _WITHOUT_TOOLS
            rows = np.array([run.rows[-1, columns] for run in judged], np.float64)
            failed = np.array([run.failed for run in judged])
            tables.append((rows, failed, np.full(len(rows), vote / len(rows))))

    def loss(theta: Floats) -> tuple[float, Floats]:
        weights, biases = np.split(theta, [len(names)])
        value = _RISK_PENALTY / 2 * float((weights - prior) @ (weights - prior))
        gradient = np.append(_RISK_PENALTY * (weights - prior), 0 * biases)
        for number, (rows, failed, votes) in enumerate(tables):
            logits = rows @ weights + biases[number]
            errors = votes * (sigmoid(logits) - failed)
            value += log_loss(logits, failed, votes)
            gradient[: len(names)] += errors @ rows
            gradient[len(names) + number] = errors.sum()
        return value, gradient

    found = minimise(loss, np.append(prior, np.zeros(len(tables))), non_negative=len(names))
    return _named(names, found)


def step_scorer(corpora: Sequence[Corpus]) -> dict[str, float]:
    """Each labelled failure chooses one of its steps. Runs with signals do not use the weights."""
    model, names, choices = RiskModel(), [], []
    for corpus in corpora:
        labelled = [
            (run, decisive)
            for run in corpus
            if (decisive := any_label(run)) is not None
            and not any(node.step.uncertainty for node in run.nodes)
        ]
        for run, decisive in labelled:
            features = default_features(run.trace(run.assess(model)))
            names, rows = list(features), np.column_stack(list(features.values()))
            choices.append((rows, decisive, 1 / max(len(labelled), _FULL_VOTE)))

    prior = np.array([_SCORER_PRIORS.get(name, 0.0) for name in names])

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
