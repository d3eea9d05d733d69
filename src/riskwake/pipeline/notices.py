"""Events that metrics and alerts need, beside those that every hook receives."""

from dataclasses import dataclass

from riskwake.model.events import Event


@dataclass(frozen=True, slots=True)
class RunFailed(Event):
    """The run is over and known to have failed, now or by later feedback. Sent once a run."""


@dataclass(frozen=True, slots=True)
class FeedbackGiven(Event):
    """`run.outcome` is the feedback."""


@dataclass(frozen=True, slots=True)
class RepairRejected(Event):
    """Feedback or a review failed a re-run that had passed. A run may be repaired again."""
