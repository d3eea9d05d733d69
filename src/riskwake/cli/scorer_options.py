"""The options that name a step scorer, which `fit`, `evaluate` and `locate` share."""

import os
import sys
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from riskwake.locate import defaults
from riskwake.model.errors import InputError

if TYPE_CHECKING:
    from riskwake.locate.scoring import StepScorer


Aggregator = Annotated[
    str,
    typer.Option(help="For lf, rf and twf: sum, max, logsumexp, sum-penalty or max-penalty."),
]


@dataclass(frozen=True)
class ScorerFlags:
    """Each `--judge-NAME` is the argument NAME of `Judge`."""

    scorer: Annotated[
        str | None, typer.Option(help="judge, four-role-judge, or your own as module:name.")
    ] = None
    judge_url: Annotated[
        str | None,
        typer.Option(
            help="An OpenAI-compatible base URL. Its key is read from RISKWAKE_JUDGE_API_KEY."
        ),
    ] = None
    judge_model: Annotated[str | None, typer.Option(help="The model's name there.")] = None
    judge_context_tokens: Annotated[
        int, typer.Option(help="The tokens that one request may take.")
    ] = defaults.JUDGE_CONTEXT_TOKENS
    judge_token_budget: Annotated[
        int, typer.Option(min=0, help="The tokens that this command may spend.")
    ] = defaults.JUDGE_TOKEN_BUDGET
    judge_cache: Annotated[
        Path | None, typer.Option(help="A folder that keeps replies between commands.")
    ] = None

    def load(self) -> "StepScorer | None":
        if self.scorer not in ("judge", "four-role-judge"):
            if self.judge_url or self.judge_model:
                raise InputError(
                    "--judge-url and --judge-model need --scorer judge or four-role-judge"
                )
            return None if self.scorer is None else _imported(self.scorer)
        if not self.judge_url or not self.judge_model:
            raise InputError(f"--scorer {self.scorer} needs --judge-url and --judge-model")
        from riskwake.review.judge import Judge

        return Judge(
            self.judge_url,
            self.judge_model,
            mode="naive" if self.scorer == "judge" else "four-role",
            context_tokens=self.judge_context_tokens,
            token_budget=self.judge_token_budget,
            cache=self.judge_cache,
        )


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
