"""The part of a profile that scores steps."""

from typing import Annotated, Literal

from pydantic import Field

from riskwake.model.base import Probability, Record

Signal = Literal["verbalised", "msp", "topk_entropy", "entropy"]
DEFAULT_FALSE_ALARMS = 0.1


class RiskSettings(Record):
    """What the user chooses."""

    signal: Signal | None = None
    """The signal to prefer, where a step has several."""
    normalise_acceptance: bool = False
    """Divide each acceptance by the step's total, as PropUQ's released code does."""
    estimate_acceptance: bool = False
    """Where no acceptance is reported, use how much of the parent the step reused, not 1."""
    encoder: str | None = None
    """A transformers model, by name or folder, for RUPA's similarity and for IE-Prop."""
    false_alarms: Annotated[float, Field(gt=0, lt=1)] = DEFAULT_FALSE_ALARMS
    """The share of good runs that may ever raise the alarm; without outcomes, of all runs."""


class Inputs(Record):
    """What was recorded of the runs that were fitted on: their text, signals and models."""

    seen: tuple[str, ...]
    required: tuple[str, ...]
    signalling: tuple[str, ...] = ()
    """The agents whose replies came with a signal. Their tool calls, and other agents, may not."""


class RiskProfile(RiskSettings):
    """The settings, and what was fitted with them. Each fitted model's weights bear its name."""

    version: Literal[1, 2] = 2
    """Of the profile's format. Version 1 keeps the unfitted `local` and `run_risk` of 0.1.0."""
    reliability: dict[str, float] = Field(default_factory=dict)
    """RUPA's weight for each relation."""
    inputs: Inputs | None = None
    predictors: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """The columns that each reads: `local`, and the heads of the blend."""
    ieprop: bool = False
    estimator: Literal["default", "propuq", "ieprop"] = "default"
    """Which of them is a step's `risk`."""
    baseline: bool = False
    """Whether the app's traffic or outcomes have adjusted the default `run_risk`."""
    reviewed_outcomes: int = 0
    """How many of the outcomes that it was fitted on were a reviewer's word."""
    blend_share: Probability = 1.0
    """The blend's part in `run_risk`. The rest is the baseline's."""
    alarm_threshold: Probability | None = None
    unusual_threshold: Probability | None = None
    """The baseline's score above which a run is among the app's most unusual."""

    @property
    def has_alarm(self) -> bool:
        return self.alarm_threshold is not None or self.unusual_threshold is not None

    def serves(self, on_alarm: object) -> bool:
        """A hook hears either alarm. A run that is merely unusual is never cut short."""
        return self.has_alarm if callable(on_alarm) else self.alarm_threshold is not None

    def unfitted(self) -> "RiskProfile":
        return RiskProfile(**self.model_dump(include=set(RiskSettings.model_fields)))
