"""What happens to a run, in the form that hooks, the store and exporters all receive."""

from dataclasses import dataclass

from riskwake.model.assessment import Assessment
from riskwake.model.label import Label
from riskwake.model.review import Review
from riskwake.model.run import Run
from riskwake.model.step import Step


@dataclass(frozen=True, slots=True)
class Event:
    run: Run
    """The run as it stood at that moment."""


@dataclass(frozen=True, slots=True)
class RunStarted(Event):
    """The app was called, or resumed after a pause."""


@dataclass(frozen=True, slots=True)
class StepScored(Event):
    step: Step
    assessment: Assessment


@dataclass(frozen=True, slots=True)
class AlarmRaised(Event):
    """The run's risk passed the profile's threshold. Sent once a run."""

    assessment: Assessment


@dataclass(frozen=True, slots=True)
class RolledBack(Event):
    """`run.attempts[-2]` was withdrawn, and `run.attempts[-1]` begins."""


@dataclass(frozen=True, slots=True)
class AttentionNeeded(Event):
    """Recovery left the world in a state that a person should look at."""

    message: str


@dataclass(frozen=True, slots=True)
class Labelled(Event):
    label: Label


@dataclass(frozen=True, slots=True)
class Reviewed(Event):
    """The reviewer read the run after it had ended. `run.outcome` does not yet say so."""

    review: Review


@dataclass(frozen=True, slots=True)
class RunEnded(Event):
    """The call returned: `run.status` is `ended`, `paused` or `abandoned`."""
