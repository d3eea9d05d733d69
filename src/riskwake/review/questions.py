"""From a run to a request, and from the reply to a review, however the two travel."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from riskwake.model.review import Review
from riskwake.model.run import Run
from riskwake.model.step import Step
from riskwake.review.chat_replies import Completion, Messages, NoReply, Wasted
from riskwake.review.prompt import REPLY_TOKENS, RESPONSE_FORMAT, Prompt
from riskwake.review.replies import review_in
from riskwake.util.arguments import is_between, require

DEFAULTS: dict[str, Any] = {
    "temperature": 0,
    "max_tokens": REPLY_TOKENS,
    "response_format": RESPONSE_FORMAT,
}
_LEAST_ROOM = 1500


class NoText(NoReply):
    """The run was recorded without its text."""


class Question(NamedTuple):
    messages: Messages
    steps: int
    attempt: int
    informed: bool


class Questions:
    def __init__(
        self, model: str | None, rubric: str | None, context_tokens: int, threshold: float
    ) -> None:
        require(isinstance(rubric, str | None), "rubric must be a string")
        require(threshold == 1 or is_between(0, threshold, 1), "threshold must be in (0, 1]")
        self._model, self._threshold = model, threshold
        self._prompt = Prompt(rubric, context_tokens)
        require(
            self._prompt.room >= _LEAST_ROOM,
            f"context_tokens={context_tokens:,} leaves no room for a run beside the "
            "reviewer's instructions and rubric",
        )
        # All that changes the scores goes into the name, and so into what a calibration is for.
        asked = f"{self._prompt.room} {self._prompt.wording}".encode()
        self._scorer = f"reviewer:{model or 'own'}:{hashlib.sha256(asked).hexdigest()[:8]}"

    def about(self, run: Run, steps: Sequence[Step]) -> Question:
        """Of the attempt that stands. A failure's reason is shown, and never a bare outcome."""
        if not any(map(_has_text, steps)):
            raise NoText("the run has no text to read")
        outcome = run.outcome
        told = outcome is not None and not outcome.success and outcome.source != "review"
        complaint = outcome.reason if outcome and told else None
        messages = self._prompt.about(run, steps, complaint)
        return Question(messages, len(steps), run.standing, informed=bool(complaint))

    def readable(self, reply: str) -> bool:
        return review_in(reply, 0, self._threshold) is not None

    def review(self, question: Question, reply: Completion) -> Review:
        if (review := review_in(reply.text, question.steps, self._threshold)) is None:
            raise Wasted('its reply has no JSON object with a "failure" from 0 to 1')
        return review.replace(
            attempt=question.attempt,
            informed=question.informed,
            model=self._model,
            scorer=self._scorer,
            input_tokens=reply.input_tokens,
            output_tokens=reply.output_tokens,
        )


def _has_text(step: Step) -> bool:
    """Where text is not kept, a call still has its name, and that is too little to judge by."""
    return step.content is not None or any(call.arguments is not None for call in step.tool_calls)
