"""What a caller learns about a run."""

from dataclasses import dataclass, field

from riskwake.model.assessment import Assessment
from riskwake.model.run import Attempt, Outcome, Run, Status
from riskwake.model.step import Step
from riskwake.model.suspects import Suspects


@dataclass(frozen=True, repr=False)
class Report:
    run: Run
    steps: tuple[Assessment, ...]
    """The scores of the attempt whose result the caller got."""
    messages: tuple[Step, ...] = field(default=())
    """The same steps, with their text."""

    @property
    def run_id(self) -> str:
        return self.run.id

    @property
    def status(self) -> Status:
        return self.run.status

    @property
    def outcome(self) -> Outcome | None:
        return self.run.outcome

    @property
    def risk(self) -> float:
        return self.steps[-1].run_risk if self.steps else 0.0

    @property
    def calibrated(self) -> bool:
        return bool(self.steps) and self.steps[-1].calibrated

    @property
    def attempts(self) -> tuple[Attempt, ...]:
        """The first execution, then each re-run."""
        return self.run.attempts

    @property
    def suspects(self) -> Suspects | None:
        """Where `steps` went wrong, if they did."""
        return self.attempts[self.run.standing].suspects if self.attempts else None

    @property
    def recovered(self) -> bool:
        return self.run.recovered

    def __repr__(self) -> str:
        return (
            f"Report(run_id={self.run_id!r}, status={self.status!r}, risk={self.risk:.3f}, "
            f"steps={len(self.steps)}, attempts={len(self.attempts)}, recovered={self.recovered})"
        )
