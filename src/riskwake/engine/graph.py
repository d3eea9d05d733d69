"""The DAG of one attempt, scored as its steps arrive."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

from riskwake.engine.ordering import canonical_order, parents_of, sort_key
from riskwake.model.assessment import Assessment
from riskwake.model.errors import InputError
from riskwake.model.limits import MAX_STEPS
from riskwake.model.step import Step
from riskwake.risk.features import Features
from riskwake.risk.scorer import RiskModel, RunScorer


class RunGraph:
    """Once nothing waits, `assessments` depends only on the set of steps that was added."""

    def __init__(self, scorer: RunScorer) -> None:
        self.assessments: list[Assessment] = []
        self._scorer = scorer
        self._scored: dict[str, Features] = {}
        self._positions: dict[str, int] = {}
        self._highest_key = (-1, "")
        self._waiting: dict[str, tuple[Features, set[str]]] = {}
        self._waiting_for: defaultdict[str, list[str]] = defaultdict(list)
        self._given_up_on: set[str] = set()

    def __len__(self) -> int:
        return len(self._scored) + len(self._waiting)

    def __contains__(self, step_id: str) -> bool:
        return step_id in self._scored or step_id in self._waiting

    def add(self, steps: Sequence[Features]) -> list[Assessment]:
        """Returns the new and changed assessments. Of two steps with one id, the first stands."""
        if len(self) + len(steps) > MAX_STEPS and self._count_with(steps) > MAX_STEPS:
            raise InputError(f"a run may have at most {MAX_STEPS:,} steps")
        if self._follow_on(steps):
            self._scored.update({step.id: step for step in steps})
            return self._append(steps)
        arrived = []
        for step in steps:
            if step.id in self:
                continue
            absent = {edge.parent for edge in step.edges if edge.parent not in self._scored}
            self._waiting[step.id] = step, absent
            for parent in absent:
                self._waiting_for[parent].append(step.id)
            if not absent:
                arrived.append(step.id)
        return self._score(self._unblock(arrived))

    def release(self) -> list[Assessment]:
        """Scores the waiting steps without their missing parents, which may still come."""
        steps = [step for step, _ in self._waiting.values()]
        self._given_up_on |= self._waiting_for.keys() - self._waiting.keys()
        self._waiting.clear()
        self._waiting_for.clear()
        self._scored.update((step.id, step) for step in steps)
        return self._rescore() if steps else []

    def preview(self, candidate: Features, by: Literal["risk", "local", "rupa"] = "risk") -> float:
        """What a step would get if it were added now. `rupa` comes as R / (1 + R)."""
        return self._scorer.preview(candidate, parents_of(candidate, self._positions), by)

    def _count_with(self, steps: Sequence[Features]) -> int:
        return len(self) + len({step.id for step in steps if step.id not in self})

    def _follow_on(self, steps: Sequence[Features]) -> bool:
        """Whether they are new and in their order already, as nearly all are."""
        if self._waiting or self._given_up_on:
            return False
        last, new, scored = self._highest_key, set(), self._scored
        for step in steps:
            if (key := sort_key(step)) <= last or step.id in new or step.id in scored:
                return False
            for edge in step.edges:
                if edge.parent not in new and edge.parent not in scored:
                    return False
            last = key
            new.add(step.id)
        return True

    def _unblock(self, ready: list[str]) -> list[Features]:
        freed = []
        while ready:
            step, _ = self._waiting.pop(ready.pop())
            freed.append(step)
            for child in self._waiting_for.pop(step.id, ()):
                absent = self._waiting[child][1]
                absent.discard(step.id)
                if not absent:
                    ready.append(child)
        return freed

    def _score(self, freed: list[Features]) -> list[Assessment]:
        fresh = {step.id: step for step in freed}
        self._scored.update(fresh)
        if any(sort_key(s) < self._highest_key or s.id in self._given_up_on for s in freed):
            return self._rescore()
        return self._append(canonical_order(fresh) if len(freed) > 1 else freed)

    def _rescore(self) -> list[Assessment]:
        # Estimators keep running state, so replaying is simpler than snapshots at every step.
        before = {assessment.id: assessment for assessment in self.assessments}
        self.assessments, self._positions = [], {}
        self._scorer.reset()
        after = self._append(canonical_order(self._scored))
        return [assessment for assessment in after if before.get(assessment.id) != assessment]

    def _append(self, steps: Iterable[Features]) -> list[Assessment]:
        start = len(self.assessments)
        for step in steps:
            self.assessments.append(self._scorer.score(step, parents_of(step, self._positions)))
            self._positions[step.id] = len(self._positions)
            self._highest_key = max(self._highest_key, sort_key(step))
        return self.assessments[start:]


def assess(model: RiskModel, task: str | None, steps: Sequence[Step]) -> list[Assessment]:
    """Scores a run that is complete."""
    graph = RunGraph(model.begin(task))
    graph.add(model.features(steps))
    graph.release()
    return graph.assessments
