"""Fits the light step scorer, by cross-entropy over each run's steps."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from riskwake.learn.calibrate import Case
from riskwake.learn.regression import Scaling, minimise
from riskwake.learn.splits import FOLDS, folds_of
from riskwake.learn.vocabulary import vocabulary_of
from riskwake.locate.features import locate_features, openings
from riskwake.locate.light import opening_vectors
from riskwake.risk.arrays import Floats, Ints, Tensors

MIN_TASKS = 10
_PENALTIES = (4.0, 12.0)
_WORD_SCALE = 2.0


def fit_light(cases: Sequence[Case], seed: int) -> tuple[tuple[str, ...], Tensors]:
    """Returns the columns that it reads, and its weights."""
    described = [locate_features(case.trace) for case in cases]
    scaling, rows = scaled_features(described)
    vocabulary = vocabulary_of((case.task, openings(case.trace)[1]) for case in cases)
    words = [
        sparse.csr_matrix(
            (_WORD_SCALE * values, (steps, terms)), (len(case.trace.steps), len(vocabulary.terms))
        )
        for case in cases
        for steps, terms, values in [opening_vectors(case.trace, vocabulary)]
    ]
    matrix = sparse.hstack((sparse.csr_matrix(rows), sparse.vstack(words)), format="csr")
    columns = scaling.columns(list(described[0]))
    # With few labels, it is better to start from the default scorer than from nothing.
    default = np.zeros(matrix.shape[1])
    default[: len(columns)] = scaling.spread * [name == "default" for name in columns]
    theta = Choices(matrix, cases).fit(seed, default)
    dense, of_words = np.split(theta, [rows.shape[1]])
    tensors = {"weights": dense / scaling.spread}
    tensors |= vocabulary._replace(weights=_WORD_SCALE * of_words).tensors()
    return columns, tensors


def scaled_features(described: Sequence[Mapping[str, Floats]]) -> tuple[Scaling, Floats]:
    """Centred within each run, since a softmax sees only differences between its steps."""
    blocks = [np.column_stack(list(found.values())) for found in described]
    rows = np.vstack([block - block.mean(0) for block in blocks])
    scaling = Scaling.of(rows)
    return scaling, scaling.apply(rows)


class Choices:
    """Conditional logistic regression: each run chooses one of its steps."""

    def __init__(self, matrix: Any, cases: Sequence[Case]) -> None:
        self._matrix, self._tasks = matrix, [case.task for case in cases]
        self._lengths: Ints = np.array([len(case.trace.steps) for case in cases])
        self._starts = np.cumsum(self._lengths) - self._lengths
        self._chosen = self._starts + [case.decisive for case in cases]

    def fit(self, seed: int, *priors: Floats) -> Floats:
        """Shrinks to zero or to one of the priors: whichever does best on held-out tasks."""
        fold_of = folds_of(self._tasks, seed, "scorer")
        folds = np.array([fold_of[task] for task in self._tasks])

        def held_out_loss(shrinkage: tuple[float, Floats]) -> float:
            masks = [1.0 * (folds == fold) for fold in range(FOLDS)]
            return sum(self._loss(self._solve(1 - out, *shrinkage), out)[0] for out in masks)

        candidates = product(_PENALTIES, (np.zeros(self._matrix.shape[1]), *priors))
        return self._solve(np.ones(len(folds)), *min(candidates, key=held_out_loss))

    def _solve(self, weights: Floats, penalty: float, prior: Floats) -> Floats:
        def penalised(theta: Floats) -> tuple[float, Floats]:
            value, gradient = self._loss(theta, weights)
            away = theta - prior
            return value + penalty / 2 * float(away @ away), gradient + penalty * away

        return minimise(penalised, prior) if len(prior) else prior

    def _loss(self, theta: Floats, weights: Floats) -> tuple[float, Floats]:
        logits = self._matrix @ theta
        logits -= np.repeat(np.maximum.reduceat(logits, self._starts), self._lengths)
        odds = np.exp(logits)
        totals = np.add.reduceat(odds, self._starts)
        errors = odds * np.repeat(weights / totals, self._lengths)
        errors[self._chosen] -= weights
        return float(weights @ (np.log(totals) - logits[self._chosen])), self._matrix.T @ errors
