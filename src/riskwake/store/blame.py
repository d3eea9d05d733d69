"""Whether a run failed, and what its failure is put down to. docs/causes.md states these rules."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from riskwake.model.assessment import Assessment
from riskwake.model.recording import StoredRun
from riskwake.model.recovery_result import recovery_result
from riskwake.model.review import Review
from riskwake.model.run import Run
from riskwake.model.step import Step

Certainty = Literal["known", "estimated"]
Pairs = Sequence[tuple[Step, Assessment]]


class Failure(NamedTuple):
    attempt: int
    certainty: Certainty
    repaired: bool = False


def failure_of(run: Run, *, alarmed: bool) -> Failure | None:
    """`run` has any feedback or review applied. A repaired run failed first, and so counts."""
    outcome, attempt = run.outcome, run.standing
    if attempt and (outcome is None or outcome.success):
        outcome, attempt = run.attempts[0].outcome, 0
    if outcome is None:
        return Failure(attempt, "estimated") if alarmed else None
    if outcome.success:
        return None
    certainty: Certainty = "estimated" if outcome.source in ("review", "alarm") else "known"
    return Failure(attempt, certainty, recovery_result(run) == "repaired")


def causes_of(stored: StoredRun, attempt: int) -> set[tuple[str, str]]:
    """The agent, tool and kinds behind a failed attempt, each as a facet and its value."""
    pairs, review = stored.attempt(attempt), stored.review_of(attempt)
    causes = {("kind", each.rule) for _, scores in pairs for each in scores.findings}
    if review and review.failed and review.kind:
        causes.add(("kind", review.kind))
    if not causes:
        outcome = (
            stored.run.attempts[attempt].outcome if stored.run.attempts else stored.run.outcome
        )
        causes.add(
            ("kind", "exception" if outcome and outcome.source == "exception" else "unexplained")
        )
    step = _decisive(stored, attempt, pairs, review)
    if step and step.kind != "user":
        causes.add((step.kind, step.agent))
        if step.kind == "agent" and len(called := {call.name for call in step.tool_calls}) == 1:
            causes.add(("tool", called.pop()))
    return causes


def _decisive(stored: StoredRun, attempt: int, pairs: Pairs, review: Review | None) -> Step | None:
    """The one step that the best evidence names."""
    by_id = {step.id: step for step, _ in pairs}
    labels = [each for each in stored.labels if each.says == "decisive" and each.step_id in by_id]
    if stored.run.replayed and not stored.run.replayed.repaired:  # its label is just the first step
        labels = [each for each in labels if each.origin != "replay"]
    if labels:
        return by_id[sorted(labels, key=lambda each: each.origin == "person")[-1].step_id]
    named: list[int | None] = []
    if review and review.failed:
        named += [each.step for each in sorted(review.suspects, key=lambda e: -e.probability)]
    if stored.run.attempts and (suspects := stored.run.attempts[attempt].suspects):
        named += [suspects.top, suspects.first]
    doubted = [scores for _, scores in pairs if scores.findings or scores.alarm]
    named += [scores.index for scores in sorted(doubted, key=lambda scores: -scores.local)]
    by_index = {scores.index: step for step, scores in pairs}
    return next((by_index[index] for index in named if index in by_index), None)
