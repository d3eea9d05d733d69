"""The part of a profile that scores steps."""

from typing import Literal

from riskwake.model.base import Record

Signal = Literal["verbalised", "msp", "topk_entropy", "entropy"]


class RiskProfile(Record):
    signal: Signal | None = None
    """The signal to prefer, where a step has several."""
    normalise_acceptance: bool = False
    """Divide each acceptance by the step's total, as PropUQ's released code does."""
