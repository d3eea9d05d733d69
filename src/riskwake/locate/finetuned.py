"""A transformers model with its top layers fine-tuned to give each step one logit."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from riskwake.locate.methods import softmax
from riskwake.locate.scoring import Trace
from riskwake.model.errors import InputError
from riskwake.risk.arrays import Tensors
from riskwake.risk.encoder import load_transformer, mean_states
from riskwake.risk.features import full_text
from riskwake.risk.text import clipped

TUNED_LAYERS = 2
_NEIGHBOURS = 3
_BATCH = 16


def passage(trace: Trace, index: int) -> str:
    """The step first and its nearest neighbours next, so truncation cuts what matters least."""

    def said(position: int, limit: int) -> str:
        step = trace.steps[position]
        return f"{step.agent}: {clipped(full_text(step), limit)}"

    parts = [
        f"Step {index + 1} of {len(trace.steps)}. {said(index, 400)}",
        f"Task: {clipped(trace.task or '', 200)}",
    ]
    for distance in range(1, _NEIGHBOURS + 1):
        for side, position in (("Before", index - distance), ("After", index + distance)):
            if 0 <= position < len(trace.steps):
                parts.append(f"{side}, {said(position, 100)}")
    return "\n".join(parts)


class FineTuned:
    name = "fine-tuned"

    def __init__(self, base_model: str, tensors: Tensors | None = None) -> None:
        """`tensors` are the tuned weights. The rest are the base model's own."""
        self._tokeniser, self._model = load_transformer(base_model)
        self._lock = threading.Lock()
        import torch

        self._model.requires_grad_(False)
        stacks = [m for m in self._model.modules() if isinstance(m, torch.nn.ModuleList)]
        max(stacks, key=len, default=torch.nn.ModuleList())[-TUNED_LAYERS:].requires_grad_(True)
        self.tuned: dict[str, Any] = {
            name: weights
            for name, weights in self._model.named_parameters()
            if weights.requires_grad
        }
        size = self._model.config.hidden_size
        self.tuned["head"] = torch.zeros(size, device=self._model.device, requires_grad=True)
        if tensors is not None:
            self.load(tensors)

    def tensors(self) -> Tensors:
        return {name: weights.detach().cpu().numpy().copy() for name, weights in self.tuned.items()}

    def load(self, tensors: Tensors) -> None:
        shapes = {name: tuple(weights.shape) for name, weights in self.tuned.items()}
        if shapes != {name: values.shape for name, values in tensors.items()}:
            raise InputError("the base model is not the one that the profile was fine-tuned from")
        for name, weights in self.tuned.items():
            weights.data.copy_(weights.new_tensor(tensors[name]))

    def logits(self, trace: Trace, indices: Sequence[int]) -> Any:
        texts = [passage(trace, index) for index in indices]
        return mean_states(self._tokeniser, self._model, texts) @ self.tuned["head"]

    def score(self, trace: Trace, indices: Sequence[int]) -> list[float]:
        import torch

        every = range(len(trace.steps))
        with self._lock, torch.inference_mode():
            parts = [self.logits(trace, every[at : at + _BATCH]) for at in every[::_BATCH]]
            logits = torch.cat(parts).cpu().numpy().astype(np.float64)
        return list(softmax(logits)[list(indices)])
