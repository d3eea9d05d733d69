"""The options of a fit, which `fit` and `evaluate` share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from riskwake.learn.fitting import DEFAULT_TREES, FitOptions
from riskwake.model.errors import InputError
from riskwake.model.label import Origin
from riskwake.model.risk_profile import DEFAULT_FALSE_ALARMS, RiskProfile, Signal

if TYPE_CHECKING:
    from riskwake.locate.scoring import StepScorer


@dataclass(frozen=True)
class FitFlags:
    signal: Annotated[
        Signal | None, typer.Option(help="The signal to prefer where a step has several.")
    ] = None
    normalise_acceptance: Annotated[
        bool, typer.Option("--normalise-acceptance", help="Make each step's acceptances sum to 1.")
    ] = False
    estimate_acceptance: Annotated[
        bool,
        typer.Option(
            "--estimate-acceptance",
            help="Where none is reported, use how much of a parent the step reused.",
        ),
    ] = False
    encoder: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL",
            help="A transformers model or folder, for RUPA's similarity and IE-Prop.",
        ),
    ] = None
    false_alarms: Annotated[
        float | None,
        typer.Option(
            help="The share of good runs that may raise the alarm; with no outcomes, of all runs.",
            show_default=str(DEFAULT_FALSE_ALARMS),
        ),
    ] = None
    oracle_supervision: Annotated[
        bool,
        typer.Option(
            "--oracle-supervision", help="Also train IE-Prop with its senders' true labels."
        ),
    ] = False
    trees: Annotated[
        int,
        typer.Option(
            min=0, max=2_000, help="In each forest. Fewer make a smaller, faster profile."
        ),
    ] = DEFAULT_TREES
    calibrate_on: Annotated[
        Origin | None,
        typer.Option(
            help="Whose labels calibrate. Injected and model-made ones do only if named here."
        ),
    ] = None
    fine_tune: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL", help="Fine-tune this transformers model or folder as the step scorer."
        ),
    ] = None

    def settings(self) -> RiskProfile | None:
        """None if none was given, so that a fit from the store keeps the active profile's."""
        if self.false_alarms is not None and not 0 < self.false_alarms < 1:
            raise InputError(f"--false-alarms must lie between 0 and 1, not {self.false_alarms}")
        chosen = RiskProfile(
            signal=self.signal,
            normalise_acceptance=self.normalise_acceptance,
            estimate_acceptance=self.estimate_acceptance,
            encoder=_model_name(self.encoder),
            false_alarms=self.false_alarms or DEFAULT_FALSE_ALARMS,
        )
        return chosen if self.false_alarms or chosen != RiskProfile() else None

    def options(self, scorer: "StepScorer | None") -> FitOptions:
        return FitOptions(
            oracle_supervision=self.oracle_supervision,
            calibrate_on=self.calibrate_on,
            fine_tune=_model_name(self.fine_tune),
            scorer=scorer,
            trees=self.trees,
        )


def _model_name(given: str | None) -> str | None:
    """A folder's whole path, since the profile will be used from elsewhere."""
    return str(Path(given).resolve()) if given and Path(given).is_dir() else given
