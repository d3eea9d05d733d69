"""IE-Prop at inference: each edge has one learned effect if its sender is right, one if wrong."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from riskwake.model.errors import InputError
from riskwake.risk.arrays import Floats, Tensors, sigmoid
from riskwake.risk.features import Features, Passage, reuse
from riskwake.risk.rupa import similarity
from riskwake.risk.step_features import Sender
from riskwake.risk.text import hashed

_LIGHT_SIZE = 64
_ROLES = 16
EDGE_SCALARS = 8
"""An edge's vector opens with this many numbers that are not text."""


class Encoded(NamedTuple):
    text: Floats
    role: Floats


def embedding(passage: Passage) -> Floats:
    """The encoder's vector, or else the light one: a signed hash of the terms."""
    if passage.embedding is not None:
        return passage.embedding
    terms = passage.text.terms
    counts = np.bincount(terms % (2 * _LIGHT_SIZE), minlength=2 * _LIGHT_SIZE)
    vector = counts[:_LIGHT_SIZE] - counts[_LIGHT_SIZE:]
    return np.asarray(vector / (float(vector @ vector) ** 0.5 or 1.0))


def encode(step: Features) -> Encoded:
    role = np.zeros(_ROLES)
    role[hashed(step.agent) % _ROLES] = 1.0
    return Encoded(embedding(step.passage), role)


def node_vector(step: Features, local: float) -> Floats:
    return np.array((1.0, math.log(local / (1 - local)), step.uncertainty is None))


def receiver_vector(task: Floats | None, receiver: Encoded) -> Floats:
    return np.concatenate(
        (receiver.role, receiver.text, 0 * receiver.text if task is None else task)
    )


def edge_size(like: Encoded) -> int:
    return EDGE_SCALARS + 2 * len(like.role) + 5 * len(like.text)


def edge_vectors(
    task: Floats | None, step: Features, senders: Sequence[Sender], encoded: Sequence[Encoded]
) -> Floats:
    """A row for each sender. `encoded` holds theirs, and then the step's."""
    receiver = encoded[-1]
    own = receiver_vector(task, receiver)
    rows = []
    for (sender, acceptance), (text, role) in zip(senders, encoded, strict=False):
        scalars = (
            1.0,
            1 / len(senders),
            acceptance is None,
            0.0 if acceptance is None else 2 * acceptance - 1,
            reuse(sender, step),
            similarity(sender.passage, step.passage),
            sender.text.values[-1:] == step.text.values[-1:],
            len(sender.conclusion & step.conclusion) / max(1, len(step.conclusion)),
        )
        pair = text * receiver.text, np.abs(text - receiver.text)
        rows.append(np.concatenate((scalars, role, text, *pair, own)))
    return np.array(rows)


class IeProp:
    """The models of all folds. Each runs its own recursion, and their risks are averaged."""

    def __init__(self, tensors: Tensors) -> None:
        self._node, self._right, self._wrong = tensors["node"], tensors["right"], tensors["wrong"]

    def risks(self, node: Floats, edges: Floats, parent_risks: Sequence[Floats]) -> Floats:
        """A step's risk in each fold."""
        logits = node @ self._node
        if parent_risks:
            if edges.shape[1] != len(self._right):
                raise InputError("the encoder is not the one that the profile was fitted with")
            wrong = np.array(parent_risks)
            effects = (1 - wrong) * (edges @ self._right) + wrong * (edges @ self._wrong)
            logits = logits + effects.sum(0)
        return sigmoid(logits)
