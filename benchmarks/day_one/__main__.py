"""Measures the defaults on corpora that they were not fitted on, and makes the shipped weights.

    python -m day_one measure DATA    # each corpus left out of the fit in its turn
    python -m day_one strict DATA     # and out of their penalty, with no prior set by hand
    python -m day_one rules DATA      # how often each rule fires, and its precision
    python -m day_one weights DATA    # prints riskwake/risk/coefficients.py

DATA is a folder of run files, one for each corpus. Leaving a corpus out keeps it from the
coefficients, but the rules, features and constants were chosen while looking at two thirds of every
corpus's tasks. So figures are also given for the other third alone.
"""

import argparse
import json
import zlib
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

import numpy as np

from day_one import weights
from day_one.weights import Corpus, Priors, uses_tools
from riskwake.formats.files import read_recordings
from riskwake.learn.examples import Example, examples_of
from riskwake.learn.fit import fit_examples
from riskwake.learn.fitting import FitLog, FitOptions
from riskwake.learn.locating import any_label
from riskwake.learn.metrics import auroc, auroc_within
from riskwake.learn.splits import FOLDS, folds_of, shuffled
from riskwake.locate.default_scorer import default_scores
from riskwake.locate.first_error import first_error
from riskwake.model.assessment import Assessment
from riskwake.model.risk_profile import RiskProfile
from riskwake.risk import baseline, coefficients
from riskwake.risk.findings.check import NoFindings, failing
from riskwake.risk.findings.rules import MESSAGES
from riskwake.risk.scorer import RiskModel

Scored = tuple[Example, list[Assessment]]
_HEADER = '''"""Made by `python -m day_one weights`, from the corpora in docs/papers.md.

Profiles are calibrated on what these give: read `riskwake.risk` before you change them.
"""
'''


def row(cells: Iterable[object]) -> None:
    words = ("–" if c is None else f"{c:.3f}" if isinstance(c, float) else str(c) for c in cells)
    print("|", " | ".join(words), "|", flush=True)


def apart_from(name: str, corpora: dict[str, Corpus]) -> dict[str, Corpus]:
    """Corpora whose names begin alike may share tasks, so they are left out together."""
    return {other: runs for other, runs in corpora.items() if other[:3] != name[:3]}


def risk_fitted_on(corpora: dict[str, Corpus], priors: Priors) -> AbstractContextManager[object]:
    refitted = baseline.default_weights(weights.run_risk(list(corpora.values()), priors))
    return patch.object(baseline, "DEFAULT_WEIGHTS", refitted)


def best_neutral(corpora: dict[str, Corpus]) -> Priors:
    """The candidate that does best on these corpora, each left out in its turn."""

    def left_out(name: str, priors: Priors) -> float | None:
        judged = [run for run in corpora[name] if run.failed is not None]
        with risk_fitted_on(apart_from(name, corpora), priors):
            scores = [baseline.default_logit(run.rows[-1]) for run in judged]
        return auroc(np.array([run.failed for run in judged]), np.array(scores))

    names = [name for name in corpora if uses_tools(corpora[name])]
    return max(weights.NEUTRAL, key=lambda priors: mean(left_out(n, priors) for n in names) or 0)


def scored(runs: Corpus, model: RiskModel) -> list[Scored]:
    return [(run, run.assess(model)) for run in runs]


def other_third(runs: list[Scored]) -> list[Scored]:
    return [(run, steps) for run, steps in runs if zlib.crc32(run.task.encode()) % 3 == 0]


def ranking(
    runs: list[Scored], by: Callable[[list[Assessment]], float] = lambda steps: steps[-1].run_risk
) -> float | None:
    failed = np.array([run.failed for run, _ in runs], np.bool_)
    return auroc(failed, np.array([by(steps) for _, steps in runs]))


def mean(values: Iterable[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return fmean(defined) if defined else None


def stripped(run: Example, *, outcome: bool) -> Example:
    recording = replace(run.recording, labels=())
    if not outcome:
        recording = replace(recording, run=recording.run.replace(outcome=None))
    copy = Example(recording, run.goal, [node._replace(wrong=None) for node in run.nodes])
    vars(copy)["rows"] = run.rows  # spares working them out again
    return copy


def fitted(corpus: Corpus, outcomes: int, repeats: int) -> list[list[Scored]]:
    """Fits on the traffic of three fifths of the tasks, with outcomes for so many of their runs.

    Gives the scored runs of the other tasks, for each split. Five splits test every task twice.
    """
    splits = []
    for seed in range(repeats):
        fold_of = folds_of((run.task for run in corpus), seed // FOLDS, "day one")
        is_seen = {task: (fold + seed) % FOLDS < 3 for task, fold in fold_of.items()}
        seen = [run for run in corpus if is_seen[run.task]]
        known = set(shuffled((run.recording.run.id for run in seen), seed, "labels")[:outcomes])
        training = [stripped(run, outcome=run.recording.run.id in known) for run in seen]
        profile = fit_examples(training, RiskProfile(), seed, FitLog(), FitOptions()).profile
        splits.append(scored([run for run in corpus if not is_seen[run.task]], RiskModel(profile)))
    return splits


def risk_figures(corpus: Corpus, plain: list[Scored], repeats: int) -> dict[str, float | None]:
    judged = [(run, steps) for run, steps in plain if run.failed is not None]
    found = {
        "step count": ranking(judged, len),
        "no profile": ranking(judged),
        "no profile, other third": ranking(other_third(judged)),
        "no profile, within system": auroc_within(
            np.array([run.failed for run, _ in judged]),
            np.array([steps[-1].run_risk for _, steps in judged]),
            [run.recording.run.system or "" for run, _ in judged],
        ),
        "passed, above 0.9": fmean(s[-1].run_risk > 0.9 for run, s in judged if not run.failed),
    }
    for name, outcomes in (("traffic", 0), ("30 outcomes", 30)) if uses_tools(corpus) else ():
        splits = fitted(corpus, outcomes, repeats)
        found[name] = mean(map(ranking, splits))
        found[f"{name}, other third"] = mean(ranking(other_third(split)) for split in splits)
        for kind, failed in (("passed", False), ("failed", True)) if not outcomes else ():
            runs = (steps for split in splits for run, steps in split if run.failed is failed)
            found[f"{kind}, unusual"] = mean(any(a.alarm for a in steps) for steps in runs)
    return found


def top_suspects(plain: list[Scored]) -> list[tuple[bool, bool, float]]:
    """Of each labelled failure: the default scorer is right; first-error is; a guess would be."""
    return [
        (
            default_scores(run.trace(steps)).argmax() == at,
            first_error(steps).argmax() == at,
            (steps[at].kind == "agent") / max(1, sum(step.kind == "agent" for step in steps)),
        )
        for run, steps in plain
        if (at := any_label(run)) is not None
    ]


def measure(corpora: dict[str, Corpus], repeats: int, *, strict: bool) -> None:
    risks, tops = {}, {}
    for name, corpus in corpora.items():
        others = apart_from(name, corpora)
        priors = best_neutral(others) if strict else weights.BY_HAND
        scorer = weights.step_scorer(list(others.values()), priors)
        with risk_fitted_on(others, priors), patch.dict(coefficients.STEP_SCORER, scorer):
            plain = scored(corpus, RiskModel())
            tops[name] = top_suspects(plain)
            if {True, False} <= {run.failed for run in corpus}:
                risks[name] = risk_figures(corpus, plain, repeats)
    with_tools = [name for name in corpora if uses_tools(corpora[name])]
    row(("Figure", *risks, "mean, with tools"))
    for figure in max(risks.values(), key=len):
        overall = mean(risks[name][figure] for name in with_tools if name in risks)
        row((figure, *(found.get(figure) for found in risks.values()), overall))
    tops["pooled, with tools"] = [hit for name in with_tools for hit in tops[name]]
    row(("Corpus", "labelled failures", "default", "first-error", "an agent step at random"))
    for name, hits in tops.items():
        if hits:
            row((name, len(hits), *np.mean(hits, 0).tolist()))


def rules(corpora: dict[str, Corpus]) -> None:
    """Each cell: the share of failures among the runs where it fires, and how many those are."""
    model, check = RiskModel(), NoFindings()
    fired = {
        name: [
            (
                bool(run.failed),
                {"every run", *(f.rule for step in steps for f in step.findings)}
                | ({"NoFindings()"} if failing(check, steps) else set()),
            )
            for run, steps in scored(corpus, model)
        ]
        for name, corpus in corpora.items()
        if {True, False} <= {run.failed for run in corpus}
    }
    fired["all"] = [run for runs in fired.values() for run in runs]
    row(("Rule", *fired))
    for rule in ("every run", *MESSAGES, "NoFindings()"):
        cells = ([failed for failed, found in runs if rule in found] for runs in fired.values())
        row((rule, *(f"{fmean(cell):.0%} of {len(cell)}" if cell else None for cell in cells)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("measure", "strict", "rules", "weights"))
    parser.add_argument("data", type=Path)
    parser.add_argument("--repeats", type=int, default=FOLDS)
    arguments = parser.parse_args()
    corpora: dict[str, Corpus] = {
        path.name.split(".")[0]: examples_of(list(read_recordings(path)), RiskModel(), FitLog())
        for path in sorted(arguments.data.glob("*.jsonl.gz"))
    }
    if arguments.what in ("measure", "strict"):
        measure(corpora, arguments.repeats, strict=arguments.what == "strict")
    elif arguments.what == "rules":
        rules(corpora)
    else:
        print(_HEADER)
        for name, fit in (("RUN_RISK", weights.run_risk), ("STEP_SCORER", weights.step_scorer)):
            lines = json.dumps(fit(list(corpora.values())), indent=4)
            print(name, "=", lines.replace("\n}", ",\n}"))


if __name__ == "__main__":
    main()
