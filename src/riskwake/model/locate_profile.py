"""The part of a profile that locates errors."""

from riskwake.model.base import Record
from riskwake.model.label import Origin


class Calibration(Record):
    """One failed run per task, scored by one scorer, with labels of one origin."""

    scorer: str
    origin: Origin
    seed: int
    draws: tuple[float, ...]
    """Each run's tie-breaker."""
    scores: dict[str, tuple[float, ...]]
    """By method, each run's nonconformity score at its decisive step."""


class LocateProfile(Record):
    calibration: Calibration | None = None
