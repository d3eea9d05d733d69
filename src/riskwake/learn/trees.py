"""Grows extremely randomised trees, and lays them out as the arrays that `Forest` walks."""

from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from riskwake.learn.regression import Flags
from riskwake.risk.arrays import Floats, Tensors

MAX_DEPTH = 10
_MIN_LEAF_WEIGHT = 3.0  # in runs, or in steps for a model of steps
_MAX_LEAVES = 400


def grow(rows: Floats, targets: Flags, weights: Floats, size: int, seed: int) -> Any:
    return ExtraTreesRegressor(
        size,
        max_depth=MAX_DEPTH,
        max_features=0.2,
        min_weight_fraction_leaf=np.clip(_MIN_LEAF_WEIGHT / weights.sum(), 1 / _MAX_LEAVES, 0.5),
        random_state=seed % 2**32,
    ).fit(rows, targets, weights)


def export(forest: Any) -> Tensors:
    """Eight bytes a node. Trees grow depth first, so a left child is always the next node."""
    trees = [estimator.tree_ for estimator in forest.estimators_]
    jumps = [(tree.children_right - np.arange(tree.node_count)).clip(0) for tree in trees]
    values = [np.where(tree.feature < 0, tree.value.ravel(), tree.threshold) for tree in trees]
    return {
        "roots": np.cumsum([0, *(tree.node_count for tree in trees[:-1])]).astype(np.int32),
        "jumps": np.concatenate(jumps).astype(np.uint16),
        "columns": np.concatenate([tree.feature for tree in trees]).clip(0).astype(np.uint16),
        "values": np.concatenate(values).astype(np.float32),
        "depth": np.array([max(tree.max_depth for tree in trees)], np.int32),
    }
