"""What the linear fits share."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from riskwake.risk.arrays import Floats, sigmoid

Flags = NDArray[np.bool_]


class Scaling(NamedTuple):
    """Standardises the columns that vary, and drops the rest."""

    kept: Flags
    mean: Floats
    spread: Floats

    @classmethod
    def of(cls, rows: Floats) -> "Scaling":
        spread = rows.std(0)
        kept = spread > 1e-6
        # The floor keeps a column that hardly varied from swamping the rest when it does.
        return cls(kept, rows.mean(0)[kept], np.maximum(spread[kept], 0.05))

    def apply(self, rows: Floats) -> Floats:
        return (rows[:, self.kept] - self.mean) / self.spread

    def columns(self, names: Sequence[str]) -> tuple[str, ...]:
        return tuple(name for name, kept in zip(names, self.kept, strict=True) if kept)

    def unscaled(self, weights: Floats, bias: float) -> dict[str, Floats]:
        """The same function, of the kept columns as they come."""
        raw = weights / self.spread
        return {"weights": raw, "bias": np.array([bias - raw @ self.mean])}


def minimise(
    loss: Callable[[Floats], tuple[float, Floats]], start: Floats, non_negative: int = 0
) -> Floats:
    """`loss` returns its gradient too. The first `non_negative` parameters are kept so."""
    bounds = [(0, None)] * non_negative + [(None, None)] * (len(start) - non_negative)
    found = optimize.minimize(
        loss,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=bounds if non_negative else None,
        options={"maxiter": 200, "ftol": 1e-7},
    )
    return np.asarray(found.x)


def log_loss(logits: Floats, targets: Flags, weights: Floats) -> float:
    return float(weights @ (np.logaddexp(0, logits) - targets * logits))


def logistic(
    rows: Floats, targets: Flags, weights: Floats, penalty: float, *, non_negative: bool = False
) -> Floats:
    """Ridge logistic regression. The bias comes last."""

    def loss(theta: Floats) -> tuple[float, Floats]:
        slopes = theta[:-1]
        logits = rows @ slopes + theta[-1]
        errors = weights * (sigmoid(logits) - targets)
        value = log_loss(logits, targets, weights) + penalty / 2 * float(slopes @ slopes)
        return value, np.append(errors @ rows + penalty * slopes, errors.sum())

    return minimise(loss, np.zeros(rows.shape[1] + 1), rows.shape[1] * non_negative)
