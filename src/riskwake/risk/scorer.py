"""Scores the steps of one attempt, each from those before it."""

from collections.abc import Sequence
from typing import Literal

from riskwake.model.assessment import Assessment
from riskwake.model.errors import InputError
from riskwake.model.profile import Profile
from riskwake.model.risk_profile import RiskProfile
from riskwake.model.step import Step
from riskwake.risk import summary, traits
from riskwake.risk.arrays import unpack
from riskwake.risk.blend import AT_END, HEADS, Blend
from riskwake.risk.encoder import encoder
from riskwake.risk.estimators import Estimate, Estimators, Parent, StepModels
from riskwake.risk.features import Features, Passage, extract, full_text
from riskwake.risk.ieprop import IeProp
from riskwake.risk.predictor import Predictor
from riskwake.risk.text import Digest
from riskwake.risk.wording import Wording


class RiskModel:
    """A profile made ready for use. One serves many runs, from any thread."""

    def __init__(self, profile: Profile | None = None) -> None:
        self.profile = profile = profile or Profile()
        risk = profile.risk
        self._encoder = encoder(risk.encoder) if risk.encoder else None
        try:
            predictors = {
                name: Predictor(
                    unpack(profile, name), columns, summary.NAMES if name in HEADS else traits.NAMES
                )
                for name, columns in risk.predictors.items()
            }
            learned = IeProp(unpack(profile, "ieprop")) if risk.ieprop else None
        except KeyError as error:
            raise InputError(f"profile {profile.id} is damaged: it lacks {error}") from None
        self._models = StepModels(predictors.get("local"), learned)
        self._blend = Blend(predictors) if AT_END in predictors else None

    @property
    def slow(self) -> bool:
        """Whether `features` and `begin` are too slow to call on an app's path."""
        return self._encoder is not None

    def features(self, steps: Sequence[Step]) -> list[Features]:
        risk = self.profile.risk
        if self._encoder is None:
            return [extract(step, risk) for step in steps]
        embeddings = self._encoder.embed([full_text(step) for step in steps])
        return [extract(step, risk, vector) for step, vector in zip(steps, embeddings, strict=True)]

    def goal(self, task: str | None) -> Passage | None:
        if not task:
            return None
        embedding = self._encoder.embed([task])[0] if self._encoder else None
        return Passage(Digest(task), embedding, task)

    def begin(self, task: str | None) -> "RunScorer":
        return self.resume(self.goal(task))

    def resume(self, goal: Passage | None) -> "RunScorer":
        """`begin`, for a task that is already digested."""
        return RunScorer(self.profile.risk, self._models, self._blend, goal)


class RunScorer:
    def __init__(
        self,
        profile: RiskProfile,
        models: StepModels,
        blend: Blend | None,
        goal: Passage | None,
    ) -> None:
        self._profile, self._models, self._blend, self._goal = profile, models, blend, goal
        self.reset()

    def reset(self) -> None:
        """Forgets all steps, and keeps the task."""
        self._estimators = Estimators(self._profile, self._models, self._goal)
        self._wording = Wording(self._blend.vocabulary) if self._blend else None
        self.summary = summary.Summary()
        self._count = 0

    def score(self, step: Features, parents: Sequence[Parent]) -> Assessment:
        """Scores the next step."""
        return self.observe(step, parents)[0]

    def observe(self, step: Features, parents: Sequence[Parent]) -> tuple[Assessment, Estimate]:
        """Scores the next step, and shows the working, which a fit learns from."""
        estimate = self._estimators.read(step, parents)
        positions = tuple(parent.position for parent in parents)
        self._estimators.add(step, estimate)
        self.summary.add(step, positions, estimate)
        self._count += 1
        fitted, threshold = self._failure(step, estimate), self._profile.alarm_threshold
        rupa = estimate.rupa
        assessment = Assessment(
            id=step.id,
            index=self._count - 1,
            agent=step.agent,
            kind=step.kind,
            parents=positions,
            local=estimate.local,
            risk=estimate.risk,
            run_risk=self.summary.answer_risk if fitted is None else fitted,
            propuq=estimate.propuq,
            ieprop=estimate.ieprop,
            rupa=rupa.risk if rupa else None,
            rupa_prefix=self._estimators.rupa.prefix,
            relations=rupa.names if rupa else (),
            signal=estimate.signal,
            calibrated=fitted is not None,
            alarm=fitted is not None and threshold is not None and fitted > threshold,
            findings=estimate.rules.findings,
        )
        return assessment, estimate

    def preview(
        self,
        step: Features,
        parents: Sequence[Parent],
        by: Literal["risk", "local", "rupa"] = "risk",
    ) -> float:
        """The risk that a candidate for the next step would get. Changes nothing."""
        estimate = self._estimators.read(step, parents)
        if by == "rupa" and estimate.rupa:
            return estimate.rupa.risk / (1 + estimate.rupa.risk)
        return estimate.local if by == "local" else estimate.risk

    def _failure(self, step: Features, estimate: Estimate) -> float | None:
        if self._blend is None or self._wording is None:
            return None
        self._wording.add(step.speech)
        if estimate.traits is None:
            return None
        return self._blend.probability(self.summary.row(), self._wording.scores)
