"""A small model on this machine's CPU, with logprobs. Calls from many threads share a batch.

Needs: pip install ".[learn]"

All calls in progress are read as one sequence, in which a mask lets each token see only its own
prefix. So a shared opening is read once, and a call joins or leaves the batch at any token.
"""

import inspect
import queue
import random
import threading
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
_MAX_BATCH, _GATHER_SECONDS, _TOP_K = 40, 0.02, 50


class Completion(NamedTuple):
    text: str
    logprobs: list[dict[str, Any]]
    """In the OpenAI form."""
    prompt_tokens: int


@dataclass(eq=False)
class _Prefix:
    """A node in the tree of all token sequences met so far."""

    token: int
    longer: dict[int, "_Prefix"] = field(default_factory=dict)
    likeliest: Any = None
    """Next tokens and their logprobs. They are kept, so that sampling again is often free."""

    def then(self, token: int) -> "_Prefix":
        return self.longer.setdefault(token, _Prefix(token))


@dataclass
class _Call:
    path: list[_Prefix]
    reply: list[tuple[int, float]] = field(default_factory=list)
    done: Future[None] = field(default_factory=Future)


class LocalModel:
    def __init__(self, name: str, temperature: float, max_tokens: int) -> None:
        import torch
        from transformers import AutoModelForCausalLM, AutoTokenizer, logging

        logging.set_verbosity_error()  # type: ignore[no-untyped-call]
        logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        self._tokenizer: Any = AutoTokenizer.from_pretrained(name)
        self._model: Any = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        self._temperature, self._max_tokens = temperature, max_tokens
        self._root = _Prefix(-1)
        takes = inspect.signature(self._model.forward).parameters  # transformers 5 renamed it
        self._cache_name = "cache" if "cache" in takes else "past_key_values"
        self._cache: Any = None
        self._cached: list[_Prefix] = []
        self._calls: queue.Queue[_Call] = queue.Queue()
        threading.Thread(target=self._serve, daemon=True).start()

    def complete(self, chat: list[dict[str, str]]) -> Completion:
        prompt = self._tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
        _, *path = accumulate(prompt, _Prefix.then, initial=self._root)
        call, decode = _Call(path), self._tokenizer.decode
        if not self._sample(call):
            self._calls.put(call)
            call.done.result()
        return Completion(
            decode([token for token, _ in call.reply]).strip(),
            [{"token": decode(token), "logprob": logprob} for token, logprob in call.reply],
            len(prompt),
        )

    def _sample(self, call: _Call) -> bool:
        """Extends the reply for as long as the odds are known. True once it is whole."""
        while (likeliest := call.path[-1].likeliest) is not None:
            tokens, logprobs = likeliest
            (pick,) = random.choices(range(len(tokens)), np.exp(logprobs / self._temperature))
            token = int(tokens[pick])
            if token == self._tokenizer.eos_token_id:
                return True
            call.reply.append((token, float(logprobs[pick])))
            if len(call.reply) == self._max_tokens:
                return True
            call.path.append(call.path[-1].then(token))
        return False

    def _serve(self) -> None:
        batch: list[_Call] = []
        while True:
            batch = batch or [self._calls.get()]
            with suppress(queue.Empty):
                while len(batch) < _MAX_BATCH:
                    batch.append(self._calls.get(timeout=_GATHER_SECONDS))
            try:
                self._read([call.path for call in batch])
                for call in filter(self._sample, batch):
                    call.done.set_result(None)
            except Exception as error:
                self._cache, self._cached = None, []
                for call in batch:
                    if not call.done.done():
                        call.done.set_exception(error)
            batch = [call for call in batch if not call.done.done()]

    def _read(self, paths: list[list[_Prefix]]) -> None:
        """One pass of the model, which finds what may follow each path."""
        import torch

        ends = list(dict.fromkeys(path[-1] for path in paths))
        self._keep_cached({prefix for path in paths for prefix in path}.difference(ends))
        column = {prefix: index for index, prefix in enumerate(self._cached)}
        known, unread = len(column), []
        for path in paths:
            columns = [column.get(prefix) for prefix in path]
            for position, prefix in enumerate(path):
                if prefix not in column:
                    columns[position] = column[prefix] = len(column)
                    unread.append((prefix.token, position, columns[: position + 1]))
        tokens, positions, visible = zip(*unread, strict=True)
        mask = torch.zeros(len(unread), len(column), dtype=torch.bool)
        for row, seen in enumerate(visible):
            mask[row, seen] = True
        with torch.inference_mode():
            output = self._model(
                torch.tensor([tokens]),
                attention_mask=mask[None, None],
                position_ids=torch.tensor([positions]),
                logits_to_keep=torch.tensor([column[end] - known for end in ends]),
                **{self._cache_name: self._cache},
            )
        self._cache, self._cached = output[self._cache_name], list(column)
        best = output.logits[0].log_softmax(1).topk(_TOP_K)
        for end, *likeliest in zip(ends, best.indices.numpy(), best.values.numpy(), strict=True):
            end.likeliest = likeliest

    def _keep_cached(self, wanted: set[_Prefix]) -> None:
        kept = [index for index, prefix in enumerate(self._cached) if prefix in wanted]
        if len(kept) < len(self._cached):
            self._cached = [self._cached[index] for index in kept]
            for layer in self._cache.layers:
                layer.keys, layer.values = layer.keys[:, :, kept], layer.values[:, :, kept]


@cache
def local_model(name: str, temperature: float, max_tokens: int) -> LocalModel:
    return LocalModel(name, temperature, max_tokens)
