"""Asks a model within a budget, and never pays twice for one answer."""

import hashlib
import json
from collections.abc import Callable
from typing import Protocol

from opentelemetry import context

from riskwake.review.budget import Budget
from riskwake.review.chat_replies import Completion, Messages, NoReply, Wasted
from riskwake.review.defaults import BYTES_PER_TOKEN
from riskwake.review.reply_cache import ReplyCache


class Model(Protocol):
    @property
    def reply_limit(self) -> int:
        """The most tokens that a reply is expected to take."""

    def identify(self, messages: Messages) -> object:
        """All that decides the reply, as JSON."""

    def complete(self, messages: Messages) -> Completion:
        """Raises `NoReply`."""


class CutOff(Wasted):
    """The reply reached its limit before it had said anything usable."""


def tokens_in(*texts: str) -> int:
    """An estimate, for when no tokenizer has counted them."""
    return sum(len(text.encode(errors="replace")) for text in texts) // BYTES_PER_TOKEN


def prompt_tokens(messages: Messages) -> int:
    return tokens_in(*(message["content"] for message in messages))


class Chat:
    def __init__(self, model: Model, budget: Budget, cache: ReplyCache | None = None) -> None:
        self._model, self._budget, self._cache = model, budget, cache

    def remembered(self, messages: Messages) -> str | None:
        return self._cache.get(self._key(messages)) if self._cache else None

    def ask(self, messages: Messages, usable: Callable[[str], object]) -> Completion:
        """Only a usable reply is cached, so that a bad one is asked for again next time."""
        if (known := self.remembered(messages)) is not None:
            return Completion(known)
        reply = self._paid_for(messages)
        if usable(reply.text):
            if self._cache:
                self._cache.put(self._key(messages), reply.text)
        elif reply.cut_off:
            raise CutOff(
                f"its reply was cut off at {self._model.reply_limit:,} tokens; "
                'allow more with parameters={"max_tokens": …}'
            )
        return reply

    def _paid_for(self, messages: Messages) -> Completion:
        prompt = prompt_tokens(messages)
        reservation = self._budget.reserve(prompt + self._model.reply_limit)
        # Or an instrumented client would report the review as a run, to be reviewed in turn.
        quiet = context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        try:
            reply = self._model.complete(messages)
        except NoReply as error:
            if not isinstance(error, Wasted):
                self._budget.settle(reservation, 0)
            raise
        finally:
            context.detach(quiet)
        if not reply.tokens:
            reply = reply._replace(input_tokens=prompt, output_tokens=tokens_in(reply.text))
        self._budget.settle(reservation, reply.tokens)
        return reply

    def _key(self, messages: Messages) -> str:
        asked = json.dumps(self._model.identify(messages), sort_keys=True)
        return hashlib.sha256(asked.encode()).hexdigest()
