"""The part of a profile that locates errors."""

from pydantic import Field

from riskwake.model.base import Record
from riskwake.model.label import Origin


class CalibrationRun(Record):
    """Keeps the steps' own scores, so that any method and any alpha can be chosen at use."""

    scores: tuple[float, ...]
    decisive: int
    draw: float
    """Breaks ties."""
    outline: dict[str, float] = Field(default_factory=dict)
    """What the drift test compares."""


class Calibration(Record):
    """One failed run per task, scored by one scorer, with labels of one origin."""

    origin: Origin
    seed: int
    runs: tuple[CalibrationRun, ...]
    recorded: tuple[str, ...] = ()
    """What all of the runs had, and a run therefore needs to be like them."""


class LocateProfile(Record):
    scorer: str = "default"
    """The built-in step scorer that is used unless the caller brings one."""
    columns: tuple[str, ...] = ()
    """Those that the light scorer reads."""
    base_model: str | None = None
    """The transformers model that was fine-tuned."""
    calibrations: dict[str, Calibration] = Field(default_factory=dict)
    """By the name of the scorer."""
    labelled_tasks: int = 0
    """How many could calibrate, those that trained the scorer included."""
    sources: tuple[str, ...] | None = None
    """The models and kinds of signal in the fit's runs. A run with another has no guarantee."""

    @property
    def calibration(self) -> Calibration | None:
        return self.calibrations.get(self.scorer)
