"""What a fit is compared with: step scorers that know little, and IE-Prop with parts removed."""

from collections.abc import Sequence

import numpy as np

from riskwake.learn.calibrate import Case
from riskwake.learn.examples import Example
from riskwake.learn.light import Choices, scaled_features
from riskwake.learn.risk import RiskFit
from riskwake.locate.features import position_features
from riskwake.locate.methods import softmax
from riskwake.locate.scoring import Trace
from riskwake.model.assessment import Assessment


class Uniform:
    name = "uniform"

    def score(self, trace: Trace, indices: Sequence[int]) -> list[float]:
        return [1.0] * len(indices)


class PositionOnly:
    name = "position only"

    def __init__(self, cases: Sequence[Case], seed: int) -> None:
        self._scaling, rows = scaled_features(
            [position_features(len(c.trace.steps)) for c in cases]
        )
        self._weights = Choices(rows, cases).fit(seed)

    def score(self, trace: Trace, indices: Sequence[int]) -> list[float]:
        rows = np.column_stack(list(position_features(len(trace.steps)).values()))
        return list(softmax(self._scaling.apply(rows) @ self._weights)[list(indices)])


class Ablations:
    """Trained on the same runs, folds and local risks as the fit's own IE-Prop."""

    def __init__(self, fit: RiskFit, seed: int, *, oracle: bool) -> None:
        self._networks = {}
        if fit.profile.risk.ieprop:
            from riskwake.learn import ieprop

            batches = fit.ieprop_batches()
            other = "ieprop, no oracle" if oracle else "ieprop, oracle"
            self._networks[other] = ieprop.train(batches, seed, oracle=not oracle)
            self._networks |= {name: ieprop.train(batches, seed, name) for name in ieprop.ABLATIONS}

    def risks(self, example: Example, steps: Sequence[Assessment]) -> dict[str, list[float]]:
        if not self._networks:
            return {}
        from riskwake.learn import ieprop

        batch = ieprop.batch_of([(example, [step.local for step in steps])], {})
        return {name: net.predict(batch).mean(1).tolist() for name, net in self._networks.items()}
