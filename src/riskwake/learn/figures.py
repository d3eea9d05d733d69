"""What an evaluation reports. A figure that the data cannot give is None, or absent."""

from pydantic import Field

from riskwake.model.base import Record


class EstimatorFigures(Record):
    """How well a number tells failed runs from successful ones."""

    auroc: float | None
    interval: tuple[float, float] | None
    auroc_within_system: float | None
    auprc: float | None
    prr: float | None
    auroc_by_prefix: dict[int, float | None]
    """From a run's first so many steps."""
    auroc_by_system: dict[str, float | None]
    step_auroc: float | None
    """Of wrong steps against right ones."""


class CalibrationFigures(Record):
    error: float
    """The mean gap between stated and seen failure rates, at runs' ends."""
    error_all_steps: float
    curve: list[tuple[float, float, int]]


class AlarmFigures(Record):
    false_alarms: float | None
    """The share of successful runs that ever raised it."""
    caught: float | None
    steps_ahead: float | None
    """From the alarm to the end of a caught failure, on average."""


class SystemFigures(Record):
    runs: int
    failures: int
    calibration_error: float | None
    alarm: AlarmFigures | None


class SetFigures(Record):
    scorer: str
    method: str
    alpha: float
    coverage: float
    ruled_out: float
    top1: float
    scorer_calls: float
    """How many steps of a run were scored."""
    rollback_coverage: float
    """The share of rollbacks to the set's first step that pass the decisive one."""
    rollback_cost: float
    """The share of steps that such a rollback runs again."""


class Evaluation(Record):
    runs: int
    tasks: int
    failures: int
    estimators: dict[str, EstimatorFigures] = Field(default_factory=dict)
    calibration: CalibrationFigures | None = None
    alarms: dict[str, AlarmFigures] = Field(default_factory=dict)
    unusual: float | None = None
    """The share of all runs, with an outcome or without, that raised the alarm on unusual ones."""
    systems: dict[str, SystemFigures] = Field(default_factory=dict)
    sets: list[SetFigures] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)
