"""Scores the steps of one attempt, each from those before it."""

from collections.abc import Sequence
from typing import NamedTuple

from riskwake.model.assessment import Assessment
from riskwake.model.profile import Profile
from riskwake.model.step import Step
from riskwake.risk import cues
from riskwake.risk.features import Features, extract
from riskwake.risk.frontier import Frontier
from riskwake.risk.propuq import propagate

MIN_LOCAL, MAX_LOCAL = 0.001, 0.99


class Parent(NamedTuple):
    position: int
    acceptance: float | None


class RiskModel:
    """A profile made ready for use. One serves many runs, from any thread."""

    def __init__(self, profile: Profile | None = None) -> None:
        self.profile = profile or Profile()

    @property
    def slow(self) -> bool:
        """Whether `features` and `begin` are too slow to call on an app's path."""
        return False

    def features(self, steps: Sequence[Step]) -> list[Features]:
        return [extract(step, self.profile.risk) for step in steps]

    def begin(self, task: str | None) -> "RunScorer":
        return RunScorer(self.profile)


class RunScorer:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self.reset()

    def reset(self) -> None:
        """Forgets all steps, and keeps the task."""
        self._risks: list[float] = []
        self._calls: set[str] = set()
        self._frontier = Frontier()

    def score(self, step: Features, parents: Sequence[Parent]) -> Assessment:
        """Scores the next step."""
        signal, local, risk = self._estimate(step, parents)
        index, positions = len(self._risks), tuple(parent.position for parent in parents)
        self._risks.append(risk)
        self._calls |= step.calls
        return Assessment(
            id=step.id,
            index=index,
            agent=step.agent,
            kind=step.kind,
            parents=positions,
            local=local,
            risk=risk,
            run_risk=self._frontier.add(index, positions, risk, is_agent=step.kind == "agent"),
            propuq=risk,
            signal=signal,
        )

    def preview(self, step: Features, parents: Sequence[Parent]) -> float:
        """The risk that a candidate for the next step would get. Changes nothing."""
        return self._estimate(step, parents)[2]

    def _estimate(self, step: Features, parents: Sequence[Parent]) -> tuple[str, float, float]:
        signal, local = step.uncertainty or self._cue(step)
        local = min(MAX_LOCAL, max(MIN_LOCAL, local))
        inherited = [(self._risks[parent.position], parent.acceptance) for parent in parents]
        if step.carried:
            inherited.append((step.carried, None))
        normalise = self._profile.risk.normalise_acceptance
        return signal, local, propagate(local, inherited, normalise=normalise)

    def _cue(self, step: Features) -> tuple[str, float]:
        if step.error:
            cue = "error"
        elif step.kind == "agent" and not self._calls.isdisjoint(step.calls):
            cue = "repeated_call"
        elif step.empty:
            cue = "empty"
        else:
            cue = "prior" if step.kind == "agent" else "none"
        return cue, cues.PRIORS[cue]
