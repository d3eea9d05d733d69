"""Arrays, and how a profile stores them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from safetensors import SafetensorError
from safetensors import numpy as safetensors

from riskwake.model.errors import InputError
from riskwake.model.profile import Profile

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Tensors = Mapping[str, NDArray[Any]]


def sigmoid(logits: ArrayLike) -> Floats:
    return 0.5 + 0.5 * np.tanh(np.divide(logits, 2))


def logit(probabilities: ArrayLike) -> Floats:
    p = np.minimum(np.maximum(probabilities, 1e-4), 1 - 1e-4)
    return np.asarray(np.log(p / (1 - p)))


def pack(tensors: Tensors) -> bytes:
    return safetensors.save({name: np.ascontiguousarray(t) for name, t in tensors.items()})


def unpack(profile: Profile, name: str) -> Tensors:
    try:
        return safetensors.load(profile.weights[name])
    except (KeyError, SafetensorError):
        raise InputError(f"profile {profile.id} is damaged: no usable {name} weights") from None
