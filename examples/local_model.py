"""A small model on this machine's CPU, with logprobs. Calls from many threads share a batch."""

import queue
import threading
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
_MAX_BATCH, _GATHER_SECONDS = 48, 0.05


class Completion(NamedTuple):
    text: str
    logprobs: list[dict[str, Any]]
    """In the OpenAI form."""
    prompt_tokens: int


@dataclass
class _Request:
    chat: list[dict[str, str]]
    done: Future[Completion] = field(default_factory=Future)


class LocalModel:
    def __init__(self, name: str, temperature: float, max_tokens: int) -> None:
        import torch
        from transformers import AutoModelForCausalLM, AutoTokenizer, logging

        logging.set_verbosity_error()  # type: ignore[no-untyped-call]
        logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        self._tokenizer: Any = AutoTokenizer.from_pretrained(name, padding_side="left")
        self._model: Any = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        self._temperature, self._max_tokens = temperature, max_tokens
        self._requests: queue.Queue[_Request] = queue.Queue()
        threading.Thread(target=self._serve, daemon=True).start()

    def complete(self, chat: list[dict[str, str]]) -> Completion:
        request = _Request(chat)
        self._requests.put(request)
        return request.done.result()

    def _serve(self) -> None:
        while True:
            batch = [self._requests.get()]
            try:
                while len(batch) < _MAX_BATCH:
                    batch.append(self._requests.get(timeout=_GATHER_SECONDS))
            except queue.Empty:
                pass
            try:
                completions = self._generate([request.chat for request in batch])
            except Exception as error:
                for request in batch:
                    request.done.set_exception(error)
            else:
                for request, completion in zip(batch, completions, strict=True):
                    request.done.set_result(completion)

    def _generate(self, chats: list[list[dict[str, str]]]) -> list[Completion]:
        import torch

        tokenizer = self._tokenizer
        prompts = tokenizer.apply_chat_template(
            chats, add_generation_prompt=True, padding=True, return_tensors="pt", return_dict=True
        )
        output = self._model.generate(
            **prompts,
            do_sample=True,
            temperature=self._temperature,
            max_new_tokens=self._max_tokens,
            output_logits=True,
            return_dict_in_generate=True,
        )
        chosen = output.sequences[:, prompts["input_ids"].shape[1] :]
        logprobs = torch.stack(output.logits, 1).log_softmax(-1).gather(-1, chosen[..., None])
        completions = []
        for row, ids in enumerate(chosen.tolist()):
            if tokenizer.eos_token_id in ids:
                ids = ids[: ids.index(tokenizer.eos_token_id)]
            tokens = [
                {"token": tokenizer.decode(token), "logprob": logprobs[row, position].item()}
                for position, token in enumerate(ids)
            ]
            prompt_tokens = int(prompts["attention_mask"][row].sum())
            completions.append(Completion(tokenizer.decode(ids).strip(), tokens, prompt_tokens))
        return completions


@cache
def local_model(name: str, temperature: float, max_tokens: int) -> LocalModel:
    return LocalModel(name, temperature, max_tokens)
