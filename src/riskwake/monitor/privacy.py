"""What becomes of message text when it leaves the process."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from riskwake.model.base import encodable
from riskwake.model.run import Attempt, Effect, Outcome, Run
from riskwake.model.step import Step, ToolCall
from riskwake.monitor.settings import Settings
from riskwake.util.faults import contained

Called = TypeVar("Called", ToolCall, Effect)


@dataclass(frozen=True)
class Privacy:
    content: bool = True
    redact: Callable[[str], str] | None = None

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(settings.content, settings.redact)

    @property
    def _passes_all(self) -> bool:
        return self.content and self.redact is None

    def text(self, text: str | None) -> str | None:
        """None if text is off, or if `redact` fails: what it could not clean is not kept."""
        if text is None or not self.content:
            return None
        if self.redact is None:
            return text
        with contained("redact"):
            return encodable(self.redact(text))
        return None

    def step(self, step: Step) -> Step:
        if self._passes_all:
            return step
        return step.replace(
            content=self.text(step.content),
            input=self.text(step.input),
            tool_calls=tuple(map(self._call, step.tool_calls)),
            answers=step.answers and self._call(step.answers),
            # Tokens spell the text out, in pieces that no pattern would match.
            signals=step.signals and step.signals.replace(tokens=None),
        )

    def run(self, run: Run) -> Run:
        if self._passes_all:
            return run
        return run.replace(
            task=self.text(run.task),
            outcome=run.outcome and self.outcome(run.outcome),
            attempts=tuple(map(self._attempt, run.attempts)),
        )

    def outcome(self, outcome: Outcome) -> Outcome:
        return outcome.replace(reason=self.text(outcome.reason))

    def _attempt(self, attempt: Attempt) -> Attempt:
        rollback = attempt.rollback
        if rollback is not None:
            rollback = rollback.replace(correction=self.text(rollback.correction))
            if rollback.decision == "undo_failed":  # the one reason that quotes the app
                rollback = rollback.replace(reason=self.text(rollback.reason))
        return attempt.replace(
            outcome=attempt.outcome and self.outcome(attempt.outcome),
            rollback=rollback,
            effects=tuple(map(self._call, attempt.effects)),
        )

    def _call(self, call: Called) -> Called:
        return call.replace(arguments=self._json(call.arguments) if self.content else None)

    def _json(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.text(key) or "": self._json(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._json(item) for item in value]
        if value is None or isinstance(value, bool):
            return value
        cleaned = self.text(str(value))  # a card number is as often an integer as a string
        return value if cleaned == str(value) else cleaned
