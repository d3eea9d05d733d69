"""A small model on this machine's CPU, with logprobs. Calls from many threads share a batch."""

import queue
import threading
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cache
from itertools import takewhile
from typing import Any, NamedTuple

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
_MAX_BATCH, _GATHER_SECONDS, _TOP_K = 128, 0.05, 50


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
        self._tokenizer: Any = AutoTokenizer.from_pretrained(name)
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
        prompts = tokenizer.apply_chat_template(chats, add_generation_prompt=True)["input_ids"]
        with torch.inference_mode():
            replies = self._sample(prompts)
        return [
            Completion(
                tokenizer.decode([token for token, _ in reply]).strip(),
                [
                    {"token": tokenizer.decode(token), "logprob": logprob}
                    for token, logprob in reply
                ],
                len(prompt),
            )
            for prompt, reply in zip(prompts, replies, strict=True)
        ]

    def _sample(self, prompts: list[list[int]]) -> list[list[tuple[int, float]]]:
        """Unlike `generate`, reads a shared opening once and drops finished rows: twice as fast."""
        import torch

        columns = zip(*(prompt[:-1] for prompt in prompts), strict=False)
        shared = len(list(takewhile(lambda column: len(set(column)) == 1, columns)))
        past = None
        if shared:
            past = self._model(torch.tensor([prompts[0][:shared]]), logits_to_keep=1).cache
            past.batch_repeat_interleave(len(prompts))
        gaps = [max(map(len, prompts)) - len(prompt) for prompt in prompts]
        rows = list(zip(prompts, gaps, strict=True))
        fresh = torch.tensor([[0] * gap + prompt[shared:] for prompt, gap in rows])
        mask = torch.tensor([[1] * shared + [0] * gap + [1] * len(p[shared:]) for p, gap in rows])

        replies: list[list[tuple[int, float]]] = [[] for _ in prompts]
        alive = torch.arange(len(prompts))
        for _ in range(self._max_tokens):
            positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -fresh.shape[1] :]
            output = self._model(
                fresh,
                attention_mask=mask,
                position_ids=positions,
                cache=past,
                logits_to_keep=1,
            )
            logits, past = output.logits[:, -1], output.cache
            best = logits.topk(_TOP_K)
            fresh = best.indices.gather(
                1, (best.values / self._temperature).softmax(1).multinomial(1)
            )
            logprobs = logits.log_softmax(1).gather(1, fresh)
            going = (fresh[:, 0] != self._tokenizer.eos_token_id).nonzero()[:, 0]
            for row in going.tolist():
                replies[alive[row]].append((int(fresh[row]), float(logprobs[row])))
            if not len(going):
                break
            past.batch_select_indices(going)
            alive, fresh = alive[going], fresh[going]
            mask = torch.nn.functional.pad(mask[going], (0, 1), value=1)
        return replies


@cache
def local_model(name: str, temperature: float, max_tokens: int) -> LocalModel:
    return LocalModel(name, temperature, max_tokens)
