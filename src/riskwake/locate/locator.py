"""From a failed run to its suspect steps, with a guarantee or the reason for none."""

from collections.abc import Sequence

import numpy as np

from riskwake.locate import conformal, defaults
from riskwake.locate.allotment import labelled_tasks_needed
from riskwake.locate.default_scorer import DefaultScorer
from riskwake.locate.finetuned import FineTuned
from riskwake.locate.first_error import FirstError
from riskwake.locate.light import LightScorer
from riskwake.locate.likeness import new_sources, recorded
from riskwake.locate.methods import AGGREGATORS, Method, twf_tails
from riskwake.locate.scoring import NoScore, StepScorer, Trace, scores_of, trace_of
from riskwake.model.assessment import Assessment
from riskwake.model.errors import InputError
from riskwake.model.locate_profile import Calibration
from riskwake.model.profile import Profile
from riskwake.model.run import Run
from riskwake.model.step import Step
from riskwake.model.suspects import DEFAULT_ALPHA, Guarantee, Suspects, unguaranteed
from riskwake.risk.arrays import Floats, unpack


def built_in_scorer(profile: Profile) -> StepScorer:
    locate = profile.locate
    if locate.scorer == DefaultScorer.name:
        return DefaultScorer()
    if locate.scorer == FirstError.name:
        return FirstError()
    if locate.scorer == LightScorer.name:
        return LightScorer(locate.columns, unpack(profile, "scorer"))
    if locate.scorer == FineTuned.name and locate.base_model:
        return FineTuned(locate.base_model, unpack(profile, "scorer"))
    raise InputError(f"the profile's scorer {locate.scorer!r} needs a newer riskwake")


class Locator:
    """A profile made ready for locating. One serves many runs, from any thread."""

    def __init__(
        self,
        profile: Profile,
        method: str | None = None,
        *,
        scorer: StepScorer | None = None,
        aggregator: str = defaults.AGGREGATOR,
    ) -> None:
        self._method = Method(method or defaults.METHOD, aggregator)
        self._profile = profile.locate
        self._scorer = scorer or built_in_scorer(profile)
        self._fallback = DefaultScorer() if profile.risk.version > 1 else FirstError()
        self._calibration = self._profile.calibrations.get(self._scorer.name)
        self._labelled = self._method.at_labels(self._calibration.runs if self._calibration else ())

    def locate(
        self,
        run: Run,
        steps: Sequence[Step],
        assessments: Sequence[Assessment],
        alpha: float = DEFAULT_ALPHA,
    ) -> Suspects:
        """Locates the error among one attempt's steps, as this same profile assessed them."""
        conformal.checked_alpha(alpha)
        if not assessments:
            return Suspects(steps=(), top=None, reason="the run has no steps")
        trace = trace_of(run.task, steps, assessments)
        try:
            suspects = self._suspects(run.id, trace, alpha)
        except NoScore as error:
            suspects = _uncalibrated(scores_of(self._fallback, trace), alpha, str(error))
        suspects = suspects.replace(alpha=alpha)
        if any(step.attempt for step in steps):
            # No number of labels would help, so this reason goes before any other.
            reason = "a later attempt is not like the calibration runs"
            return suspects.replace(guarantee=None, reason=reason)
        if run.status != "ended":
            return unguaranteed(suspects, "the run has not ended")
        known = self._profile.sources
        if known is not None and (new := new_sources(steps, known)):
            return unguaranteed(suspects, f"the profile was fitted on no run with {min(new)}")
        return suspects

    def _suspects(self, run_id: str, trace: Trace, alpha: float) -> Suspects:
        calibration = self._calibration
        limit = conformal.threshold(self._labelled, alpha)
        if calibration is None or limit is None:
            return _uncalibrated(scores_of(self._scorer, trace), alpha, self._shortfall(alpha))
        if lacking := _lacking(calibration, trace):
            reason = f"the calibration runs had {lacking}, and this run does not"
            return _uncalibrated(scores_of(self._fallback, trace), alpha, reason)
        draw = conformal.tie_breaker(calibration.seed, run_id)
        if self._method.lazy and getattr(self._scorer, "stepwise", False):
            kept, top = self._scan(trace, draw, limit)
        else:
            scores = scores_of(self._scorer, trace)
            top = int(scores.argmax())
            kept = conformal.prediction_set(
                self._method(scores, draw), draw, limit, keeps_suffix=self._method.keeps_suffix
            )
        guarantee = Guarantee(alpha=alpha, n=len(self._labelled), origin=calibration.origin)
        return Suspects(steps=kept, top=top, guarantee=guarantee)

    def _scan(
        self, trace: Trace, draw: float, limit: conformal.Limit
    ) -> tuple[tuple[int, ...], int]:
        """Scores from one end, and only as far as the first step that falls outside the set."""
        length, aggregate = len(trace.steps), AGGREGATORS[self._method.aggregator]
        order = range(length)[:: -1 if self._method.keeps_suffix else 1]
        scores, kept = np.zeros(0), 0
        for index in order:
            scores = np.append(scores, scores_of(self._scorer, trace, [index]))
            if (aggregate(scores, length)[-1], draw) > limit:
                break
            kept += 1
        return tuple(sorted(order[: max(1, kept)])), order[int(scores.argmax())]

    def _shortfall(self, alpha: float) -> str:
        if self._calibration is None and self._profile.calibrations:
            return f"the profile was not calibrated for the scorer {self._scorer.name}"
        missing = max(1, labelled_tasks_needed(alpha) - self._profile.labelled_tasks)
        return (
            f"too few labels: alpha {alpha} needs the decisive step of "
            f"{missing} more failed task{'s' * (missing > 1)}"
        )


def _lacking(calibration: Calibration, trace: Trace) -> str:
    return " and ".join(sorted(set(calibration.recorded) - recorded(trace)))


def _uncalibrated(scores: Floats, alpha: float, reason: str) -> Suspects:
    """Takes the scorer at its word, and cuts alpha / 2 of its mass from each end."""
    kept = conformal.prediction_set(twf_tails(scores), 1, (1 - alpha / 2, 0))
    return Suspects(steps=kept, top=int(scores.argmax()), reason=reason)
