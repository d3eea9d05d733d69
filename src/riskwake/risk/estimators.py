"""Runs PropUQ, RUPA and IE-Prop over the steps of one attempt, each step from those before it."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from riskwake.model.risk_profile import RiskProfile
from riskwake.risk import cues, ieprop
from riskwake.risk.arrays import Floats
from riskwake.risk.familiarity import Familiarity
from riskwake.risk.features import Features, Passage, reuse
from riskwake.risk.findings import rules
from riskwake.risk.ieprop import Encoded, IeProp
from riskwake.risk.inheritance import Inheritance, Inherited
from riskwake.risk.predictor import Predictor
from riskwake.risk.propuq import propagate
from riskwake.risk.rupa import Reading, Rupa
from riskwake.risk.step_features import Sender, StepFeatures

MIN_LOCAL, MAX_LOCAL = 0.001, 0.99


class Parent(NamedTuple):
    position: int
    acceptance: float | None


class StepModels(NamedTuple):
    local: Predictor | None = None
    ieprop: IeProp | None = None


class Estimate(NamedTuple):
    signal: str
    local: float
    propuq: float
    ieprop: float | None
    risk: float
    rupa: Reading | None
    familiar: bool
    """Whether the run is recorded like those of the fit."""
    row: Floats | None
    """The step's features. None where no fitted model will read them."""
    sender: tuple[Encoded, Floats] | None
    """What IE-Prop keeps of a step: its encoding, and its risk in each fold."""
    depth: int
    """The edges on the longest path from a root."""
    rules: rules.Reading
    inherited: Inherited | None


class Estimators:
    def __init__(
        self, profile: RiskProfile, models: StepModels, goal: Passage | None, *, describe: bool
    ) -> None:
        self._profile, self._models = profile, models
        self._task = ieprop.embedding(goal) if goal and models.ieprop else None
        self.rupa = Rupa(goal, profile.reliability)
        self._rules = rules.Rules(goal)
        self._familiarity = Familiarity(profile.inputs)
        self._step_features = StepFeatures(goal) if describe else None
        self._inheritance = Inheritance() if profile.estimator == "default" else None
        self._positions: dict[str, int] = {}
        self._steps: list[Features] = []
        self._propuq: list[float] = []
        self._senders: list[tuple[Encoded, Floats]] = []
        self._depths: list[int] = []
        self._first_called: dict[bytes, int] = {}
        """The depth of the step that first made each call."""

    def read(self, step: Features, parents: Sequence[Parent]) -> Estimate:
        """Scores a candidate for the next step. Changes nothing."""
        rupa = self.rupa.read(step)
        familiar, row = self._familiarity.read(step), None
        if self._step_features and familiar:
            row = self._step_features.read(step, self._senders_of(parents), rupa)
        depth = 1 + max([self._depths[position] for position, _ in parents], default=-1)
        found = self._rules.read(step, depth)
        signal, local = self._local(step, row, depth, found)
        accepted = self._accepted(step, parents)
        risk = propuq = self._propagate(step, local, accepted)
        kept = self._ieprop(step, local, parents)
        learned = None if kept is None or row is None else fmean(kept[1].tolist())
        inherited = None
        if self._inheritance:
            inherited = self._inheritance.read(local, self._shares(accepted), depth, step.carried)
            risk = inherited.risk
        elif learned is not None and self._profile.estimator == "ieprop":
            risk = propagate(learned, [(step.carried, None)])
        return Estimate(
            signal, local, propuq, learned, risk, rupa, familiar, row, kept, depth, found, inherited
        )

    def add(self, step: Features, estimate: Estimate) -> None:
        self.rupa.add(step, estimate.rupa)
        self._familiarity.add(step)
        self._positions[step.id] = len(self._steps)
        resolved = self._rules.add(step, estimate.rules, estimate.depth)
        if self._inheritance and estimate.inherited:
            positions = map(self._positions.__getitem__, resolved)
            self._inheritance.add(estimate.inherited, estimate.depth, positions)
        if self._step_features:
            self._step_features.add(step)
        self._steps.append(step)
        self._propuq.append(estimate.propuq)
        self._depths.append(estimate.depth)
        for signature in step.signatures:
            self._first_called.setdefault(signature, estimate.depth)
        if estimate.sender:
            self._senders.append(estimate.sender)

    def _senders_of(self, parents: Sequence[Parent]) -> list[Sender]:
        return [Sender(self._steps[position], accepted) for position, accepted in parents]

    def _local(
        self, step: Features, row: Floats | None, depth: int, found: rules.Reading
    ) -> tuple[str, float]:
        model, signal = self._models.local, "fitted"
        if model and row is not None and step.kind == "agent":
            local = model.probability(row, model.vocabulary.score(step.text.terms))
        else:
            signal, local = step.uncertainty or self._cue(step, depth)
            if self._profile.version > 1:
                signal, local = _with_findings(signal, local, found)
        return signal, min(MAX_LOCAL, max(MIN_LOCAL, local))

    def _cue(self, step: Features, depth: int) -> tuple[str, float]:
        if step.error:
            cue = "error"
        elif step.kind == "agent" and self._repeats(step, depth):
            cue = "repeated_call"
        elif step.empty:
            cue = "empty"
        else:
            cue = "prior" if step.kind == "agent" else "none"
        return cue, cues.PRIORS[cue]

    def _repeats(self, step: Features, depth: int) -> bool:
        """Branches side by side do not repeat each other. With no edges, order is all we know."""
        earlier = (self._first_called[s] for s in step.signatures if s in self._first_called)
        return any(first < depth or not depth for first in earlier)

    def _accepted(self, step: Features, parents: Sequence[Parent]) -> list[tuple[int, float]]:
        """Each parent's position and acceptance. An unknown one is 1, or is estimated."""
        estimated = self._profile.estimate_acceptance and step.kind == "agent"
        accepted = []
        for position, acceptance in parents:
            if acceptance is None:
                acceptance = reuse(self._steps[position], step) if estimated else 1.0
            accepted.append((position, acceptance))
        return accepted

    def _shares(self, accepted: list[tuple[int, float]]) -> list[tuple[int, float]]:
        if not self._profile.normalise_acceptance:
            return accepted
        total = sum(acceptance for _, acceptance in accepted) or 1.0
        return [(position, acceptance / total) for position, acceptance in accepted]

    def _propagate(self, step: Features, local: float, accepted: list[tuple[int, float]]) -> float:
        inherited = [(self._propuq[position], acceptance) for position, acceptance in accepted]
        if step.carried:
            inherited.append((step.carried, 1.0))
        return propagate(local, inherited, normalise=self._profile.normalise_acceptance)

    def _ieprop(
        self, step: Features, local: float, parents: Sequence[Parent]
    ) -> tuple[Encoded, Floats] | None:
        if self._models.ieprop is None:
            return None
        earlier, own = [self._senders[parent.position] for parent in parents], ieprop.encode(step)
        senders = self._senders_of(parents)
        return own, self._models.ieprop.risks(
            ieprop.node_vector(step, local),
            ieprop.edge_vectors(self._task, step, senders, [*(e for e, _ in earlier), own]),
            [risks for _, risks in earlier],
        )


def _with_findings(signal: str, local: float, found: rules.Reading) -> tuple[str, float]:
    if found.result and found.result.failed:
        signal, local = "error", cues.PRIORS["error"]
    elif signal == "repeated_call" and "retry" in found.signs:
        signal, local = "prior", cues.PRIORS["prior"]
    if count := found.finding_count:
        local = 1 - (1 - local) * (1 - cues.FINDING_PRIOR) ** count
        signal = "error" if signal == "error" else "finding"
    return signal, local
