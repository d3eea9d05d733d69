"""From a failed run to its suspect steps, with a guarantee or the reason for none."""

from collections.abc import Sequence

from riskwake.locate import conformal
from riskwake.locate.first_error import first_error
from riskwake.locate.methods import DEFAULT_METHOD, METHODS, twf_tails
from riskwake.model.assessment import Assessment
from riskwake.model.errors import InputError
from riskwake.model.profile import Profile
from riskwake.model.run import Run
from riskwake.model.step import Step
from riskwake.model.suspects import Guarantee, Suspects

DEFAULT_ALPHA = 0.2


class Locator:
    """A profile made ready for locating. One serves many runs, from any thread."""

    def __init__(self, profile: Profile, method: str | None = None) -> None:
        self._method = method or DEFAULT_METHOD
        if self._method not in METHODS:
            raise InputError(f"unknown method {method!r}; choose from {', '.join(METHODS)}")
        self._calibration = profile.locate.calibration

    def locate(
        self,
        run: Run,
        steps: Sequence[Step],
        assessments: Sequence[Assessment],
        alpha: float = DEFAULT_ALPHA,
    ) -> Suspects:
        """Locates the error among one attempt's steps and their assessments, in step order."""
        conformal.checked_alpha(alpha)
        if not assessments:
            return Suspects(steps=(), top=None, reason="the run has no steps")
        suspects = self._suspects(run.id, assessments, alpha)
        if any(step.attempt for step in steps):
            return suspects.unguaranteed("a later attempt is not like the calibration runs")
        if run.status != "ended":
            return suspects.unguaranteed("the run has not ended")
        return suspects

    def _suspects(self, run_id: str, steps: Sequence[Assessment], alpha: float) -> Suspects:
        scores = first_error(steps)
        top = int(scores.argmax())
        calibration = self._calibration
        n = len(calibration.draws) if calibration else 0
        limit = None
        if calibration:
            limit = conformal.threshold(calibration.scores[self._method], calibration.draws, alpha)
        if calibration is None or limit is None:
            missing = conformal.labels_needed(alpha) - n
            return Suspects(
                steps=conformal.prediction_set(twf_tails(scores), 1, (1 - alpha / 2, 0)),
                top=top,
                reason=f"too few labels: alpha {alpha} needs the decisive step of "
                f"{missing} more failed task{'s' * (missing > 1)}",
            )
        draw = conformal.tie_breaker(calibration.seed, run_id)
        return Suspects(
            steps=conformal.prediction_set(METHODS[self._method](scores), draw, limit),
            top=top,
            guarantee=Guarantee(alpha=alpha, n=n, origin=calibration.origin),
        )
