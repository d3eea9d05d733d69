"""The arguments that `fit`, `evaluate` and `locate` share, and the scorer that they name."""

import os
import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from riskwake.model.errors import InputError
from riskwake.model.label import Origin
from riskwake.model.risk_profile import RiskProfile, Signal

if TYPE_CHECKING:
    from riskwake.locate.scoring import StepScorer

_RISK, _SETS, _JUDGE = "Risk", "Locating", "Judge"

PreferredSignal = Annotated[
    Signal | None,
    typer.Option(
        "--signal", help="The signal to prefer where a step has several.", rich_help_panel=_RISK
    ),
]
NormaliseAcceptance = Annotated[
    bool,
    typer.Option(
        "--normalise-acceptance",
        help="Make each step's acceptances sum to 1.",
        rich_help_panel=_RISK,
    ),
]
EstimateAcceptance = Annotated[
    bool,
    typer.Option(
        "--estimate-acceptance",
        help="Where none is reported, use how much of a parent the step reused.",
        rich_help_panel=_RISK,
    ),
]
EncoderName = Annotated[
    str | None,
    typer.Option(
        "--encoder",
        metavar="MODEL",
        help="A transformers model or folder, for RUPA's similarity and IE-Prop.",
        rich_help_panel=_RISK,
    ),
]
FalseAlarms = Annotated[
    float,
    typer.Option(help="The share of good runs that may raise the alarm.", rich_help_panel=_RISK),
]
OracleSupervision = Annotated[
    bool,
    typer.Option(
        "--oracle-supervision",
        help="Also train IE-Prop with its senders' true labels.",
        rich_help_panel=_RISK,
    ),
]
Trees = Annotated[
    int,
    typer.Option(
        min=0,
        max=2_000,
        help="In each forest. Fewer make a smaller, faster profile.",
        rich_help_panel=_RISK,
    ),
]
CalibrateOn = Annotated[
    Origin | None,
    typer.Option(
        help="Whose labels calibrate. Injected and model-made ones do only if named here.",
        rich_help_panel=_SETS,
    ),
]
FineTune = Annotated[
    str | None,
    typer.Option(
        metavar="MODEL",
        help="Fine-tune this transformers model or folder as the step scorer.",
        rich_help_panel=_SETS,
    ),
]
Aggregator = Annotated[
    str,
    typer.Option(
        help="For lf, rf and twf: sum, max, logsumexp, sum-penalty or max-penalty.",
        rich_help_panel=_SETS,
    ),
]
ScorerName = Annotated[
    str | None,
    typer.Option(
        "--scorer",
        help="judge, four-role-judge, or your own as module:name.",
        rich_help_panel=_SETS,
    ),
]
JudgeUrl = Annotated[
    str | None,
    typer.Option(
        help="An OpenAI-compatible base URL. Its key is read from RISKWAKE_JUDGE_API_KEY.",
        rich_help_panel=_JUDGE,
    ),
]
JudgeModel = Annotated[
    str | None, typer.Option(help="The model's name there.", rich_help_panel=_JUDGE)
]
JudgeContext = Annotated[
    int, typer.Option(help="The tokens that one request may take.", rich_help_panel=_JUDGE)
]
JudgeBudget = Annotated[
    int, typer.Option(min=0, help="The tokens that this command may spend.", rich_help_panel=_JUDGE)
]
JudgeCache = Annotated[
    Path | None,
    typer.Option(help="A folder that keeps replies between commands.", rich_help_panel=_JUDGE),
]


def risk_settings(
    signal: Signal | None, normalise: bool, estimate: bool, encoder: str | None, false_alarms: float
) -> RiskProfile:
    if not 0 < false_alarms < 1:
        raise InputError(f"--false-alarms must lie between 0 and 1, not {false_alarms}")
    return RiskProfile(
        signal=signal,
        normalise_acceptance=normalise,
        estimate_acceptance=estimate,
        encoder=model_name(encoder),
        false_alarms=false_alarms,
    )


def model_name(given: str | None) -> str | None:
    """A folder's whole path, since the profile will be used from elsewhere."""
    return str(Path(given).resolve()) if given and Path(given).is_dir() else given


def named_scorer(
    name: str | None,
    url: str | None,
    model: str | None,
    context: int,
    budget: int,
    cache: Path | None,
) -> "StepScorer | None":
    if name not in ("judge", "four-role-judge"):
        if url or model:
            raise InputError("--judge-url and --judge-model need --scorer judge or four-role-judge")
        return None if name is None else _imported(name)
    if not url or not model:
        raise InputError(f"--scorer {name} needs --judge-url and --judge-model")
    from riskwake.locate.judge import Judge

    mode: Literal["naive", "four-role"] = "naive" if name == "judge" else "four-role"
    return Judge(url, model, mode=mode, context_tokens=context, token_budget=budget, cache=cache)


def _imported(name: str) -> "StepScorer":
    module, _, attribute = name.partition(":")
    if not module or not attribute:
        raise InputError(f"unknown scorer {name!r}; give judge, four-role-judge or module:name")
    sys.path.append(os.curdir)
    try:
        found = getattr(import_module(module), attribute)
        scorer: StepScorer = found() if isinstance(found, type) else found
    except Exception as error:
        raise InputError(f"cannot load the scorer {name}: {error!r}") from None
    if not isinstance(getattr(scorer, "name", None), str) or not hasattr(scorer, "score"):
        raise InputError(
            f"{name} is not a step scorer: it needs `name` and `score(trace, indices)`"
        )
    return scorer
