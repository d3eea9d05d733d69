"""Scores the steps of one attempt, each from those before it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from riskwake.model.assessment import Assessment
from riskwake.model.errors import InputError
from riskwake.model.profile import Profile
from riskwake.model.risk_profile import RiskProfile
from riskwake.model.step import Step
from riskwake.risk import step_features, summary
from riskwake.risk.arrays import unpack
from riskwake.risk.baseline import BASELINE, DEFAULT, Baseline, to_logit, to_risk
from riskwake.risk.blend import AT_END, HEADS, Blend, Forecast
from riskwake.risk.encoder import encoder
from riskwake.risk.estimators import Estimate, Estimators, Parent, StepModels
from riskwake.risk.features import Features, Passage, extract, full_text
from riskwake.risk.ieprop import IeProp
from riskwake.risk.predictor import Predictor
from riskwake.risk.run_features import RunFeatures
from riskwake.risk.text import Digest
from riskwake.risk.wording import Wording


class RunModels(NamedTuple):
    baseline: Baseline = DEFAULT
    blend: Blend | None = None


class _RunRisk(NamedTuple):
    risk: float
    calibrated: bool
    alarm: bool


class RiskModel:
    """A profile made ready for use. One serves many runs, from any thread."""

    def __init__(self, profile: Profile | None = None) -> None:
        self.profile = profile = profile or Profile()
        risk = profile.risk
        self._encoder = encoder(risk.encoder) if risk.encoder else None
        try:
            predictors = {
                name: Predictor(
                    unpack(profile, name),
                    columns,
                    summary.NAMES if name in HEADS else step_features.NAMES,
                )
                for name, columns in risk.predictors.items()
            }
            own = Baseline.of(unpack(profile, BASELINE)) if risk.baseline else DEFAULT
            learned = IeProp(unpack(profile, "ieprop")) if risk.ieprop else None
        except KeyError as error:
            raise InputError(f"profile {profile.id} is damaged: it lacks {error}") from None
        self._models = StepModels(predictors.get("local"), learned)
        self._run_models = RunModels(own, Blend(predictors) if AT_END in predictors else None)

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
        risk = self.profile.risk
        describe = bool(risk.predictors) or risk.ieprop
        return RunScorer(risk, self._models, self._run_models, goal, describe=describe)


class RunScorer:
    def __init__(
        self,
        profile: RiskProfile,
        models: StepModels,
        run_models: RunModels,
        goal: Passage | None,
        *,
        describe: bool = True,
    ) -> None:
        """`describe`: work out the features that fitted models read."""
        self._profile, self._models, self._goal, self._describe = profile, models, goal, describe
        self._baseline, self._blend = run_models
        self.reset()

    def reset(self) -> None:
        """Forgets all steps, and keeps the task."""
        goal = self._goal
        self._estimators = Estimators(self._profile, self._models, goal, describe=self._describe)
        self.run_features = RunFeatures(goal.text if goal else None)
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
        if self._describe or self._profile.version == 1:
            self.summary.add(step, positions, estimate)
        self._count += 1
        run = self._run_risk(step, estimate)
        rupa = estimate.rupa
        assessment = Assessment(
            id=step.id,
            index=self._count - 1,
            agent=step.agent,
            kind=step.kind,
            parents=positions,
            local=estimate.local,
            risk=estimate.risk,
            run_risk=run.risk,
            propuq=estimate.propuq,
            ieprop=estimate.ieprop,
            rupa=rupa.risk if rupa else None,
            rupa_prefix=self._estimators.rupa.prefix,
            relations=rupa.names if rupa else (),
            signal=estimate.signal,
            calibrated=run.calibrated,
            alarm=run.alarm,
            unusual=run.alarm and self._profile.alarm_threshold is None,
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

    def _run_risk(self, step: Features, estimate: Estimate) -> _RunRisk:
        profile, forecast = self._profile, self._forecast(step, estimate)
        fitted = forecast.failure if forecast else None
        if profile.version == 1:
            score = self.summary.answer_risk
        else:
            self.run_features.add(step, estimate.rules.signs)
            baseline = self._baseline if estimate.familiar else DEFAULT
            own = baseline.logit(self.run_features.row)
            score = to_risk(own)
            if forecast:
                # The baseline was fitted on ends alone, so its share is squared in mid-run.
                rest = (1 - profile.blend_share) ** (2 - forecast.is_end)
                fitted = to_risk((1 - rest) * to_logit(forecast.failure) + rest * own)
        if profile.alarm_threshold is not None:
            alarm = fitted is not None and fitted > profile.alarm_threshold
        else:
            threshold = profile.unusual_threshold
            alarm = estimate.familiar and threshold is not None and score > threshold
        return _RunRisk(score if fitted is None else fitted, fitted is not None, alarm)

    def _forecast(self, step: Features, estimate: Estimate) -> Forecast | None:
        if self._blend is None or self._wording is None:
            return None
        self._wording.add(step.speech)
        if estimate.row is None:
            return None
        return self._blend.forecast(self.summary.row(), self._wording.scores)
