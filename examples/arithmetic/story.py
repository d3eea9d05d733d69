"""What the demo prints: one run step by step, a line for each task, and the tally."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.text import Text

import riskwake
from arithmetic.task import make_task, true_answers
from arithmetic.team import last_number


@dataclass(frozen=True)
class Story:
    """One task's run, beside the true answers. riskwake sees only whether the last one is right."""

    seed: int
    report: riskwake.Report
    first: Sequence[riskwake.StepScored]
    """The steps of the first execution."""

    @property
    def failed(self) -> bool:
        outcome = self.report.attempts[0].outcome
        return not (outcome and outcome.success)

    @property
    def culprit(self) -> int | None:
        """The first wrong step."""
        return next((e.assessment.index for e in self.first if not self._is_right(e.step)), None)

    @property
    def suspects(self) -> tuple[int, ...]:
        suspects = self.report.attempts[0].suspects
        return suspects.steps if suspects else ()

    @property
    def located(self) -> bool:
        return self.culprit in self.suspects

    def line(self) -> Text:
        line, reruns = Text(f"Task {self.seed}: "), len(self.report.attempts) - 1
        if not self.failed:
            return line.append("right" if self.culprit is None else "right by luck", "green")
        line.append(f"step {self.culprit} went wrong, suspects {list(self.suspects)}: ")
        if self.report.recovered:
            return line.append(f"repaired by re-run {reruns}", "green")
        rollback = self.report.attempts[-1].rollback
        return line.append(f"not repaired ({rollback and rollback.reason})", "red")

    def in_full(self) -> Text:
        """For a repaired run."""
        lines = [self._step(event.step, event.assessment) for event in self.first]
        for attempt in self.report.attempts[:-1]:
            assert attempt.suspects and attempt.rollback  # noqa: PT018
            what = f"Re-run {attempt.number}" if attempt.number else "The check"
            guarantee = attempt.suspects.guarantee
            backing = f" ({1 - guarantee.alpha:.0%} coverage)" if guarantee else ""
            suspects = f"Suspects: {list(attempt.suspects.steps)}{backing}."
            redo = f"Rolling back {list(attempt.rollback.redo)}."
            lines.append(Text(f"  {what} failed. {suspects} {redo}", "cyan"))
        kept = self.report.attempts[-1].kept
        steps = zip(self.report.messages, self.report.steps, strict=True)
        lines += [self._step(step, scores) for step, scores in steps if step.id not in kept]
        return Text("\n").join([self.line(), *lines, Text()])

    def _step(self, step: riskwake.Step, scores: riskwake.Assessment) -> Text:
        colour = "red" if scores.risk >= 0.6 else "yellow" if scores.risk >= 0.3 else "green"
        return Text.assemble(
            f"  {scores.index}  {step.agent}  risk {scores.risk:.2f} ",
            (f"{'█' * round(scores.risk * 10):░<10}", colour),
            f"  {step.input or '':<18} {' '.join((step.content or '').split())[:40]}",
            ("" if self._is_right(step) else "  ✗", "red"),
        )

    def _is_right(self, step: riskwake.Step) -> bool:
        return last_number(step.content or "") == true_answers(make_task(self.seed))[step.agent]


def tally(stories: Sequence[Story]) -> str:
    failed = [story for story in stories if story.failed]
    lines = [f"Of {len(stories)} tasks, {len(stories) - len(failed)} passed at once."]
    if failed:
        repaired = sum(story.report.recovered for story in failed)
        named = sum(len(story.suspects) for story in failed)
        steps = sum(len(story.first) for story in failed)
        lines += [
            f"Of the {len(failed)} that failed, {repaired} were repaired"
            f" and {len(failed) - repaired} were not.",
            f"The suspects were {named} of their {steps} steps,"
            f" and held the first wrong one in {sum(story.located for story in failed)}.",
        ]
    return "\n".join(lines)
