"""A frozen transformers model that embeds text. Only a profile that names one loads torch."""

import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from riskwake.model.errors import InputError
from riskwake.risk.arrays import Floats
from riskwake.risk.text import clipped
from riskwake.util.extras import require_extra

MAX_TOKENS = 256
_BATCH = 32


def load_transformer(name: str) -> tuple[Any, Any]:
    """A tokeniser, and a model on the GPU if there is one. Neither runs the model's own code."""
    require_extra("learn", f"the model {name}")
    import torch
    from transformers import AutoModel, AutoTokenizer
    from transformers.utils import logging

    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        tokeniser: Any = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        model = AutoModel.from_pretrained(
            name, trust_remote_code=False, use_safetensors=True, dtype=torch.float32
        )
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the model {name}: {str(error).splitlines()[0]}") from None
    if tokeniser.pad_token is None:
        tokeniser.pad_token = tokeniser.eos_token
    tokeniser.padding_side = "right"
    if model.config.is_encoder_decoder:
        model = model.get_encoder()
    return tokeniser, model.to("cuda" if torch.cuda.is_available() else "cpu").eval()


def mean_states(tokeniser: Any, model: Any, texts: Sequence[str]) -> Any:
    """Each text's hidden states, averaged over its tokens."""
    batch = tokeniser(
        [text or "." for text in texts],
        padding=True,
        truncation=True,
        max_length=min(MAX_TOKENS, tokeniser.model_max_length),
        return_tensors="pt",
    ).to(model.device)
    mask = batch["attention_mask"]
    states = model(input_ids=batch["input_ids"], attention_mask=mask).last_hidden_state
    return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)


class Encoder:
    def __init__(self, name: str) -> None:
        self._tokeniser, self._model = load_transformer(name)
        self._lock = threading.Lock()  # a fast tokeniser is not safe to share

    def embed(self, texts: Sequence[str]) -> list[Floats]:
        """Vectors of unit length. Texts of like length share a batch, to spare padding."""
        import torch

        short = [clipped(text, 4 * MAX_TOKENS) for text in texts]
        distinct = sorted(dict.fromkeys(short), key=len)
        vectors: dict[str, Floats] = {}
        for start in range(0, len(distinct), _BATCH):
            batch = distinct[start : start + _BATCH]
            with self._lock, torch.inference_mode():
                means = mean_states(self._tokeniser, self._model, batch)
                rows = torch.nn.functional.normalize(means).cpu().numpy().astype(np.float64)
            vectors.update(zip(batch, rows, strict=True))
        return [vectors[text] for text in short]


@lru_cache(maxsize=2)
def encoder(name: str) -> Encoder:
    """Profiles that name one model share it."""
    return Encoder(name)
