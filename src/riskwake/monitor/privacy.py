"""What becomes of the app's text when it leaves the process."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from riskwake.model.assessment import Assessment
from riskwake.model.events import AlarmRaised, Event, StepScored
from riskwake.model.finding import Finding
from riskwake.model.review import Review
from riskwake.model.run import AgentSpec, Attempt, Effect, Outcome, Run
from riskwake.model.step import Step, ToolCall
from riskwake.monitor.redaction import Redaction
from riskwake.monitor.settings import Settings
from riskwake.util.faults import contained, withholding
from riskwake.util.plain import shown

Called = TypeVar("Called", ToolCall, Effect)
AnyEvent = TypeVar("AnyEvent", bound=Event)


@dataclass(frozen=True)
class Privacy:
    content: bool = True
    redact: Callable[[str], str] | None = None

    @classmethod
    def of(cls, settings: Settings) -> Self:
        if not (privacy := cls(settings.content, settings.redact)).passes_all:
            withholding.set()
        return privacy

    @property
    def passes_all(self) -> bool:
        return self.content and self.redact is None

    def text(self, text: str | None) -> str | None:
        """None if text is off, or if `redact` fails: what it could not clean is not kept."""
        return self._redacted(text) if text is not None and self.content else None

    def event(self, event: AnyEvent) -> AnyEvent:
        if self.passes_all:
            return event
        changes: dict[str, Any] = {"run": self.run(event.run)}
        if isinstance(event, StepScored):
            changes["step"], changes["assessment"] = self.scored(event.step, event.assessment)
        elif isinstance(event, AlarmRaised):
            changes["assessment"] = self._assessment(event.assessment, None)
        if isinstance(review := getattr(event, "review", None), Review):
            changes["review"] = self.review(review)
        return dataclasses.replace(event, **changes)

    def scored(self, step: Step, assessment: Assessment) -> tuple[Step, Assessment]:
        step = self.step(step)
        return step, self._assessment(assessment, step)

    def step(self, step: Step) -> Step:
        if step.tool_calls or step.answers:
            step = step.replace(
                tool_calls=tuple(map(self._call, step.tool_calls)),
                answers=step.answers and self._call(step.answers),
            )
        if self.passes_all:
            return step
        return step.replace(
            content=self.text(step.content),
            input=self.text(step.input),
            # Tokens spell the text out, in pieces that no pattern would match.
            signals=step.signals and step.signals.replace(tokens=None),
        )

    def run(self, run: Run) -> Run:
        has_calls = run.pending_effects or any(attempt.effects for attempt in run.attempts)
        if self.passes_all and not has_calls:
            return run
        return run.replace(
            task=self.text(run.task),
            metadata=self.metadata(run.metadata),
            agents=tuple(map(self._agent, run.agents)),
            outcome=run.outcome and self.outcome(run.outcome),
            attempts=tuple(map(self._attempt, run.attempts)),
            pending_effects=tuple(map(self._call, run.pending_effects)),
        )

    def metadata(self, metadata: dict[str, str]) -> dict[str, str]:
        """It is no message, and is there to filter by, so `content=False` leaves it."""
        cleaned = ((self._redacted(key), self._redacted(value)) for key, value in metadata.items())
        return {key: value for key, value in cleaned if key and value is not None}

    def outcome(self, outcome: Outcome) -> Outcome:
        return outcome.replace(reason=self.text(outcome.reason))

    def review(self, review: Review) -> Review:
        return review.replace(reason=self.text(review.reason), advice=self.text(review.advice))

    def _assessment(self, assessment: Assessment, cleaned: Step | None) -> Assessment:
        if self.passes_all or not assessment.findings:
            return assessment
        findings = (self._finding(finding, cleaned) for finding in assessment.findings)
        return assessment.replace(findings=tuple(findings))

    def _finding(self, finding: Finding, cleaned: Step | None) -> Finding:
        """`redact` may not know a fragment of a secret, so the cleaned step must hold it too."""
        if cleaned is not None and (evidence := self.text(finding.evidence)):
            calls = filter(None, (*cleaned.tool_calls, cleaned.answers))
            texts = (cleaned.content or "", *(call.signature for call in calls))
            if any(evidence.strip("…") in text for text in texts):
                return finding.replace(evidence=evidence)
        return finding.replace(evidence=None)

    def _agent(self, agent: AgentSpec) -> AgentSpec:
        tools = (tool.replace(description=self.text(tool.description)) for tool in agent.tools)
        turns = ((role, self.text(text)) for role, text in agent.earlier_turns)
        return agent.replace(
            instructions=self.text(agent.instructions),
            tools=tuple(tools),
            earlier_turns=tuple((role, text) for role, text in turns if text),
        )

    def _attempt(self, attempt: Attempt) -> Attempt:
        rollback = attempt.rollback
        if rollback is not None:
            rollback = rollback.replace(correction=self.text(rollback.correction))
            if rollback.decision == "undo_failed":  # the one reason that quotes the app
                rollback = rollback.replace(reason=self.text(rollback.reason))
        return attempt.replace(
            outcome=attempt.outcome and self.outcome(attempt.outcome),
            review=attempt.review and self.review(attempt.review),
            rollback=rollback,
            effects=tuple(map(self._call, attempt.effects)),
        )

    def _call(self, call: Called) -> Called:
        """The app's own calls are whole. What leaves is bounded, even where nothing is private."""
        if self.content:
            with contained("redact"):
                arguments = call.arguments
                if self.redact is not None:
                    arguments = Redaction(self.redact).json(shown(arguments))
                return call.replace(arguments=shown(arguments, redacted=True))
        return call.replace(arguments=None)

    def _redacted(self, text: str) -> str | None:
        if self.redact is None:
            return text
        with contained("redact"):
            return Redaction(self.redact).text(text)
        return None
