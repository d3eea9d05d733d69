"""What one transaction has changed so far."""

from dataclasses import dataclass, field

from riskwake.model.assessment import Assessment
from riskwake.model.events import Event
from riskwake.model.step import Step
from riskwake.store.arrivals import Arrivals, RunState

Pairs = tuple[tuple[Step, Assessment], ...]


@dataclass
class Batch:
    store: Arrivals
    owners: dict[str, str] = field(default_factory=dict)
    """Run ids by trace id."""
    changed: dict[str, RunState] = field(default_factory=dict)
    steps: dict[str, Pairs] = field(default_factory=dict)
    """All the steps of those runs for which they are in memory anyway."""
    events: list[Event] = field(default_factory=list)
    stored: int = 0
    refused: int = 0
    stepless: int = 0

    def steps_of(self, run_id: str) -> Pairs:
        if run_id not in self.steps:
            self.steps[run_id] = self.store.steps(run_id)
        return self.steps[run_id]


def first_time(state: RunState, news: str) -> bool:
    """Whether this has not been announced of the run before. From now on it has."""
    announced = state.progress.announced
    if news not in announced:
        state.progress = state.progress.replace(announced=announced | {news})
    return news not in announced
