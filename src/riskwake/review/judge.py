"""A step scorer that asks a language model."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from riskwake.locate import defaults
from riskwake.locate import judge_prompts as prompts
from riskwake.locate.scoring import Trace
from riskwake.model.errors import InputError
from riskwake.review.budget import Budget
from riskwake.review.chat import Chat
from riskwake.review.defaults import BYTES_PER_TOKEN
from riskwake.review.endpoint import Endpoint
from riskwake.review.reply_cache import ReplyCache

_MIN_CONTEXT, _REPLY_TOKENS = 1024, 300


class Judge:
    """Scores steps with a model behind an OpenAI-compatible endpoint, which sees the run's text.

    `token_budget` is for the judge's whole life. `parameters` go into each request's body, and a
    None among them removes a default (`temperature`, `max_tokens`).
    """

    stepwise = True

    def __init__(
        self,
        url: str,
        model: str,
        *,
        mode: Literal["naive", "four-role"] = "naive",
        api_key: str | None = None,
        context_tokens: int = defaults.JUDGE_CONTEXT_TOKENS,
        token_budget: int = defaults.JUDGE_TOKEN_BUDGET,
        concurrency: int = 4,
        timeout: float = 60,
        retries: int = 3,
        cache: str | Path | None = None,
        parameters: Mapping[str, Any] | None = None,
    ) -> None:
        if mode not in ("naive", "four-role"):
            raise InputError(f"unknown judge mode {mode!r}; choose naive or four-role")
        if context_tokens < _MIN_CONTEXT:
            raise InputError(f"the judge's context must be at least {_MIN_CONTEXT} tokens")
        if concurrency < 1 or retries < 0 or not timeout > 0:
            raise InputError("the judge needs concurrency ≥ 1, retries ≥ 0 and timeout > 0")
        self._questions = (prompts.NAIVE,) if mode == "naive" else prompts.ROLES
        self._room = (context_tokens - _REPLY_TOKENS) * BYTES_PER_TOKEN
        self._room -= len(prompts.INSTRUCTION) + max(map(len, self._questions)) + 2
        self._concurrency = concurrency
        self._endpoint = Endpoint(
            url,
            model,
            {"temperature": 0, "max_tokens": _REPLY_TOKENS},
            parameters,
            api_key=api_key,
            timeout=timeout,
            retries=retries,
        )
        self._budget = Budget(token_budget)
        replies = ReplyCache(None if cache is None else Path(cache))
        self._chat = Chat(self._endpoint, self._budget, replies)
        # All that changes the scores goes into the name, and so into what a calibration is for.
        asked = json.dumps(
            [self._endpoint.request, prompts.INSTRUCTION, self._questions, self._room],
            sort_keys=True,
        )
        self.name = f"judge:{model}:{mode}:{hashlib.sha256(asked.encode()).hexdigest()[:8]}"

    @property
    def tokens_used(self) -> int:
        return self._budget.spent

    def close(self) -> None:
        self._endpoint.close()

    def score(self, trace: Trace, indices: Sequence[int]) -> list[float | None]:
        summary = None
        if len(self._questions) > 1:
            log = prompts.log_around(trace, None, self._room)
            summary = self._ask(log, prompts.SUMMARY, bool)

        def ask(index: int, question: str) -> float | None:
            log = prompts.log_around(trace, index, self._room, summary)
            reply = self._ask(
                log, question, lambda text: prompts.probability_in(text, index) is not None
            )
            return prompts.probability_in(reply, index)

        pool = ThreadPoolExecutor(self._concurrency, "riskwake-judge")
        try:
            asked = [[pool.submit(ask, i, role) for role in self._questions] for i in indices]
            return [_mean([vote.result() for vote in votes]) for votes in asked]
        finally:
            pool.shutdown(cancel_futures=True)  # after one failure, the rest would be wasted

    def _ask(self, log: str, question: str, usable: Callable[[str], object]) -> str:
        messages = [
            {"role": "system", "content": prompts.INSTRUCTION},
            {"role": "user", "content": f"{log}\n\n{question}"},
        ]
        return self._chat.ask(messages, usable).text


def _mean(votes: Sequence[float | None]) -> float | None:
    given = [vote for vote in votes if vote is not None]
    return fmean(given) if len(given) == len(votes) else None
