"""A reviewer at work: one request a run, within its time and its budget."""

import contextvars
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakKeyDictionary

from riskwake.model.review import Review
from riskwake.model.run import Run
from riskwake.model.step import Step
from riskwake.review.budget import Budget
from riskwake.review.chat import Chat, CutOff, Model
from riskwake.review.chat_replies import Completion, Messages, Wasted
from riskwake.review.endpoint import Endpoint, deadline
from riskwake.review.function import Function, callers_loop
from riskwake.review.questions import DEFAULTS, Question, Questions
from riskwake.review.reply_cache import ReplyCache
from riskwake.review.selection import Selector

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from riskwake.review.reviewer import Reviewer

T = TypeVar("T")

_RETRIES = 2
_clients: "WeakKeyDictionary[Reviewer, ReviewClient]" = WeakKeyDictionary()


class ReviewClient:
    def __init__(
        self, reviewer: "Reviewer", budget: Budget, cache: ReplyCache | None = None
    ) -> None:
        self.questions = Questions(
            reviewer.model, reviewer.rubric, reviewer.context_tokens, reviewer.threshold
        )
        self.budget, self._timeout = budget, reviewer.timeout
        self.selector = Selector(reviewer.share, reviewer.riskiest)
        self._model = _model(reviewer)
        self.chat = Chat(self._model, budget, cache)

    def review(self, run: Run, steps: Sequence[Step]) -> Review:
        """Blocks, and raises `NoReply` if the model is down, slow, over budget or unreadable."""
        return self.answer(self.questions.about(run, steps))

    def answer(self, question: Question, loop: "AbstractEventLoop | None" = None) -> Review:
        """`loop` is that of an async app which waits for the reply."""
        reply = _within(self._timeout, loop, lambda: self._ask(question.messages))
        return self.questions.review(question, reply)

    def _ask(self, messages: Messages) -> Completion:
        model, limit = self._model, self._model.reply_limit
        try:
            return self.chat.ask(messages, self.questions.readable)
        except CutOff:  # as a model that reasons first will be, once
            if isinstance(model, Endpoint):
                model.allow_longer_replies()
            if model.reply_limit <= limit:
                raise
        return self.chat.ask(messages, self.questions.readable)


def client_for(reviewer: "Reviewer") -> ReviewClient:
    """One for each reviewer, so that all the apps that share it share its budget."""
    if (client := _clients.get(reviewer)) is None:
        budget = Budget(reviewer.hourly_tokens, hourly=True)
        client = _clients[reviewer] = ReviewClient(reviewer, budget)
    return client


def _model(reviewer: "Reviewer") -> Model:
    if not isinstance(reviewer.url, str):
        return Function(reviewer.url, reviewer.timeout)
    return Endpoint(
        reviewer.url,
        reviewer.model or "",
        DEFAULTS,
        reviewer.parameters,
        api_key=reviewer.api_key,
        timeout=reviewer.timeout,
        retries=_RETRIES,
    )


def _within(seconds: float, loop: "AbstractEventLoop | None", work: Callable[[], T]) -> T:
    """On a thread that is left behind if it is late, since a blocking call cannot be stopped."""
    result: Future[T] = Future()

    def run() -> None:
        callers_loop.set(loop)
        deadline.set(time.monotonic() + seconds)
        try:
            result.set_result(work())
        except BaseException as error:
            result.set_exception(error)

    # In a context of its own, or the review's model call would count as a step of the run.
    fresh = contextvars.Context()
    threading.Thread(target=fresh.run, args=(run,), name="riskwake-reviewer", daemon=True).start()
    try:
        return result.result(seconds)
    except TimeoutError:
        raise Wasted(f"it gave no reply in {seconds:g} s") from None
