"""Fits a `Predictor`: its members in five folds, then their weights on what each held out."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import Ridge

from riskwake.learn import trees
from riskwake.learn.regression import Flags, Scaling, log_loss, logistic
from riskwake.learn.splits import FOLDS
from riskwake.risk.arrays import Floats, Ints, Tensors
from riskwake.risk.predictor import leaning
from riskwake.risk.wording import Vocabulary

_LINEAR_PENALTIES = (3.0, 30.0, 300.0)
_WORDING_PENALTY = 1.0
_TREES_PER_FOLD = 40
_STACK_PENALTY = 3.0
_USUAL_MIX = (0.0, 0.0, 1.0, 0.12)  # linear, anchor, wording, trees
_CLEAR_GAIN = 0.04


class Table(NamedTuple):
    names: Sequence[str]
    rows: Floats
    vocabulary: Vocabulary
    wording: Any
    """A sparse matrix over the vocabulary."""
    targets: Flags
    weights: Floats
    folds: Ints

    def only(self, rows: Flags) -> "Table":
        per_row = ("rows", "wording", "targets", "weights", "folds")
        return self._replace(**{name: getattr(self, name)[rows] for name in per_row})


class Fitted(NamedTuple):
    columns: tuple[str, ...]
    tensors: Tensors
    by_fold: list[Tensors]
    """Each was fitted without its fold, so that later stages learn from honest predictions."""


def stack(
    table: Table, seed: int, *, anchor: str | None = None, tree_count: int
) -> tuple[Fitted, Floats]:
    """The predictor, and each row's held-out logit.

    `anchor` names a column that is already a logit, and so is a member by itself.
    """
    scaling = Scaling.of(table.rows)
    columns = scaling.columns(table.names)
    if not columns:  # all rows are alike, and trees need a column to look at
        scaling = Scaling(np.arange(len(table.names)) == 0, table.rows[0, :1], np.ones(1))
        columns = scaling.columns(table.names)
    raw, scaled = table.rows[:, scaling.kept], scaling.apply(table.rows)
    anchoring = np.array([name == anchor for name in columns], np.float64)

    linear, linear_held_out = min(
        (_linear(table, scaled, penalty) for penalty in _LINEAR_PENALTIES),
        key=lambda fit: log_loss(fit[1], table.targets, table.weights),
    )
    wording, wording_held_out = _wording(table)
    forests, forest_held_out = (
        _forests(table, raw, tree_count, seed) if tree_count else ([], 0 * raw[:, 0])
    )
    held_out = np.column_stack(
        (linear_held_out, scaled @ anchoring, wording_held_out, forest_held_out)
    )
    of_linear, of_anchor, of_wording, of_forest, offset = mix = _mix(table, held_out)

    def combined(fold: int) -> Tensors:
        dense, words = of_linear * linear[fold], of_wording * wording[fold]
        bias = offset + dense[-1] + words[-1]
        tensors: dict[str, Any] = scaling.unscaled(dense[:-1] + of_anchor * anchoring, bias)
        tensors |= table.vocabulary._replace(weights=words[:-1]).tensors()
        if of_forest and forests:
            tensors |= trees.export(forests[fold])
            tensors["forest_weight"] = np.array([of_forest])
        return tensors

    by_fold = [combined(fold) for fold in range(FOLDS)]
    return Fitted(columns, combined(FOLDS), by_fold), held_out @ mix[:-1] + offset


def _mix(table: Table, members: Floats) -> Floats:
    """Each member's weight, and a bias.

    Weights chosen on a hundred tasks are mostly noise, so the usual mix is only rescaled unless
    a free one is clearly better.
    """

    def fitted(mixes: Floats) -> tuple[Floats, float]:
        rows = members @ mixes
        centre, spread = rows.mean(0), np.maximum(rows.std(0), 0.01)
        scaled = (rows - centre) / spread
        found = logistic(scaled, table.targets, table.weights, _STACK_PENALTY, non_negative=True)
        slopes = found[:-1] / spread
        loss = log_loss(scaled @ found[:-1] + found[-1], table.targets, table.weights)
        return np.append(mixes @ slopes, found[-1] - slopes @ centre), loss

    usual, usual_loss = fitted(np.array(_USUAL_MIX)[:, None])
    free, free_loss = fitted(np.eye(len(_USUAL_MIX)))
    return free if free_loss < usual_loss * (1 - _CLEAR_GAIN) else usual


def _masks(table: Table) -> list[Flags]:
    """The rows that each fit leaves out. The last leaves out none, and is the one that is kept."""
    return [table.folds == fold for fold in range(FOLDS + 1)]


def _linear(table: Table, rows: Floats, penalty: float) -> tuple[Floats, Floats]:
    models, held_out = [], np.zeros(len(rows))
    for out in _masks(table):
        theta = logistic(rows[~out], table.targets[~out], table.weights[~out], penalty)
        held_out[out] = rows[out] @ theta[:-1] + theta[-1]
        models.append(theta)
    return np.array(models), held_out


def _wording(table: Table) -> tuple[Floats, Floats]:
    models, held_out = np.zeros((FOLDS + 1, table.wording.shape[1] + 1)), np.zeros(len(table.rows))
    for fold, out in enumerate(_masks(table) if table.wording.nnz else ()):
        ridge = Ridge(_WORDING_PENALTY, solver="lsqr", tol=1e-3)
        ridge.fit(table.wording[~out], table.targets[~out], table.weights[~out])
        held_out[out] = table.wording[out] @ ridge.coef_ + ridge.intercept_
        models[fold] = np.append(ridge.coef_, ridge.intercept_)
    return models, held_out


def _forests(table: Table, rows: Floats, count: int, seed: int) -> tuple[list[Any], Floats]:
    forests, held_out = [], np.zeros(len(rows))
    for fold, out in enumerate(_masks(table)):
        size = count if fold == FOLDS else min(count, _TREES_PER_FOLD)
        forest = trees.grow(rows[~out], table.targets[~out], table.weights[~out], size, seed + fold)
        if out.any():
            held_out[out] = forest.predict(rows[out])
        forests.append(forest)
    return forests, np.array([leaning(share) for share in held_out])
