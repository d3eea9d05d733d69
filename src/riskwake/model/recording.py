"""Runs at rest: as a file or the store holds them."""

from dataclasses import dataclass

from riskwake.model.assessment import Assessment
from riskwake.model.label import Label, Origin
from riskwake.model.review import Review
from riskwake.model.run import Outcome, Run
from riskwake.model.step import Step


def outcome_of(review: Review) -> Outcome:
    reason = review.reason if review.failed else None
    return Outcome(success=not review.failed, source="review", reason=reason)


def with_review(run: Run, review: Review | None) -> Run:
    """A review decides the outcome only where no check, exception or person has."""
    if run.outcome is None and review is not None and review.attempt == run.standing:
        return run.replace(outcome=outcome_of(review))
    return run


@dataclass(frozen=True)
class Recording:
    """One execution of a run. Labels stand apart from steps, so scoring cannot see them."""

    run: Run
    steps: tuple[Step, ...]
    """Parents come before their children."""
    labels: tuple[Label, ...] = ()
    review: Review | None = None

    @property
    def success(self) -> bool | None:
        return None if self.run.outcome is None else self.run.outcome.success

    @property
    def task_key(self) -> str:
        """Equal for trials of one task, which must stay on one side of any split."""
        return self.run.task_id or self.run.task or self.run.id

    def decisive(self, origin: Origin) -> int | None:
        """The index of the decisive step according to the newest label of this origin."""
        for label in reversed(self.labels):
            if label.says == "decisive" and label.origin == origin:
                return next((i for i, s in enumerate(self.steps) if s.id == label.step_id), None)
        return None


@dataclass(frozen=True)
class StoredRun:
    """A run with the steps of all its attempts, and the scores that they were given."""

    run: Run
    steps: tuple[tuple[Step, Assessment], ...]
    labels: tuple[Label, ...] = ()
    review: Review | None = None
    """The one that was made after the call had returned, or else that of the first attempt."""

    def review_of(self, attempt: int) -> Review | None:
        if self.review and self.review.attempt == attempt:
            return self.review
        return self.run.attempts[attempt].review if attempt < len(self.run.attempts) else None

    def attempt(self, number: int) -> list[tuple[Step, Assessment]]:
        """One attempt's steps, the kept ones included, indexed as in that attempt."""
        own = [pair for pair in self.steps if pair[0].attempt == number]
        own.sort(key=lambda pair: pair[1].index)
        if number == 0 or number >= len(self.run.attempts):
            return own
        base = self.run.attempts[number].forked_from
        earlier = self.attempt(number - 1 if base is None else min(base, number - 1))
        kept_ids = set(self.run.attempts[number].kept)
        kept = [pair for pair in earlier if pair[0].id in kept_ids]
        moved = {scores.index: index for index, (_, scores) in enumerate(kept)}
        return [
            (
                step,
                scores.replace(
                    index=moved[scores.index],
                    parents=tuple(moved[p] for p in scores.parents if p in moved),
                ),
            )
            for step, scores in kept
        ] + own

    def recording(self) -> Recording:
        """The first attempt. Later ones were steered, so they would bias a fit."""
        run = self.run
        if run.standing:
            run = run.replace(outcome=run.attempts[0].outcome)
        steps = tuple(step for step, _ in self.attempt(0))
        ids = {step.id for step in steps}
        labels = tuple(label for label in self.labels if label.step_id in ids)
        first = run.attempts[0].outcome if run.attempts else None
        if first and first.source == "alarm":
            # Nobody knows how it would have ended, and a fit must not learn from its own alarm.
            run = run.replace(outcome=None)
            labels = tuple(label for label in labels if label.says != "decisive")
            return Recording(run, steps, labels)
        return Recording(run, steps, labels, self.review_of(0))
