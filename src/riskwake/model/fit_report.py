"""What a fit from the store did, and how its result compares. It is stored beside the profile."""

from collections.abc import Iterator

from riskwake.model.base import Record
from riskwake.model.suspects import DEFAULT_ALPHA


class Figures(Record):
    """Each is None where the profile lacks the capability, or the runs cannot show it."""

    auroc: float | None = None
    auroc_interval: tuple[float, float] | None = None
    false_alarms: float | None = None
    caught: float | None = None
    coverage: float | None = None
    ruled_out: float | None = None
    unusual: float | None = None
    """The share of all runs that raise the alarm on unusual ones."""
    calibrated: bool = False
    """Whether the profile has a probability of failure."""
    guaranteed: bool = False
    """Whether its suspect sets are calibrated."""

    def in_words(self) -> list[str]:
        auroc = "–" if self.auroc is None else f"{self.auroc:.2f}"
        if self.auroc_interval:
            auroc += " ({:.2f} to {:.2f})".format(*self.auroc_interval)
        shares = (self.caught, self.false_alarms, self.unusual, self.coverage, self.ruled_out)
        return [auroc, *("–" if share is None else f"{share:.0%}" for share in shares)]


_FIGURE_NAMES = (
    "AUROC (95% interval)",
    "Failures that raise the alarm",
    "Good runs that raise it",
    "Runs marked as unusual",
    f"Coverage at α {DEFAULT_ALPHA}",
    "Steps ruled out",
)


class Comparison(Record):
    """On runs of tasks that neither profile was fitted on."""

    against: str | None
    """The id of the profile that was active."""
    runs: int
    failures: int
    labelled: int
    step_count_auroc: float | None
    active: Figures
    new: Figures
    """Of a fit like the new profile's, but without these runs."""

    def rows(self) -> Iterator[tuple[str, str, str]]:
        """A figure's name, the active profile's value, and the new one's."""
        return zip(_FIGURE_NAMES, self.active.in_words(), self.new.in_words(), strict=True)

    def caption(self) -> str:
        baseline = self.step_count_auroc
        return (
            f"On {self.runs} unseen runs, of which {self.failures} failed (tasks with a labelled "
            f"step: {self.labelled}). The new figures are of the same fit without these runs."
            + ("" if baseline is None else f" Counting steps gives an AUROC of {baseline:.2f}.")
        )


class FitReport(Record):
    profile_id: str
    stored_ns: int = 0
    runs: int = 0
    verdicts: int = 0
    """The app's outcomes and labelled runs at the time."""
    newest_run_ns: int = 0
    """Runs that started later are unseen by the profile."""
    fitted: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    comparison: Comparison | None = None
    not_compared: str | None = None
    """Why there is no comparison."""
    decision: str | None = None
    """What auto-fit did with the profile, and why."""
