"""Many runs at once, in bounded memory. The host keeps their steps, so eviction loses nothing."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple

from riskwake.engine.graph import RunGraph
from riskwake.model.assessment import Assessment
from riskwake.model.limits import MAX_STEPS
from riskwake.model.step import Step
from riskwake.risk.scorer import RiskModel


class Scores(NamedTuple):
    assessments: list[Assessment]
    changed: list[Assessment]
    """Those that are new or different since the call before."""
    afresh: bool
    """Whether all were scored anew, so that any given before are void."""


class _OpenRun(NamedTuple):
    model: RiskModel
    task: str | None
    steps: dict[str, Step]
    graph: RunGraph


class Engine:
    def __init__(self, max_steps: int = MAX_STEPS) -> None:
        self._max_steps, self._steps = max_steps, 0
        self._runs: OrderedDict[str, _OpenRun] = OrderedDict()  # least recently scored first

    def __contains__(self, run_id: str) -> bool:
        return run_id in self._runs

    def score(
        self, run_id: str, model: RiskModel, task: str | None, steps: Sequence[Step]
    ) -> Scores:
        """`steps` are all that the run has. If it has only grown, only the new are scored."""
        by_id = {step.id: step for step in reversed(steps)}  # of two with one id, the first stands
        held = self._runs.get(run_id)
        self.evict(run_id)
        afresh = held is None or not _has_only_grown(held, model, task, by_id)
        if held is None or afresh:
            held = _OpenRun(model, task, {}, RunGraph(model.begin(task)))
        added = held.graph.add(model.features([s for s in steps if s.id not in held.steps]))
        changed = {assessment.id: assessment for assessment in (*added, *held.graph.release())}
        self._runs[run_id] = held._replace(steps=by_id)
        self._steps += len(by_id)
        while self._steps > self._max_steps and len(self._runs) > 1:
            self.evict(next(iter(self._runs)))
        return Scores(list(held.graph.assessments), list(changed.values()), afresh)

    def evict(self, run_id: str) -> None:
        if held := self._runs.pop(run_id, None):
            self._steps -= len(held.steps)


def _has_only_grown(
    held: _OpenRun, model: RiskModel, task: str | None, now: dict[str, Step]
) -> bool:
    # Comparing items skips steps that are the very same objects, as most are.
    return held.model is model and held.task == task and held.steps.items() <= now.items()
