"""Measures the defaults on corpora that they were not fitted on, and makes the shipped weights.

    python -m day_one measure DATA    # each corpus left out of the fit in its turn
    python -m day_one rules DATA      # how often each rule fires, and its precision
    python -m day_one weights DATA    # prints riskwake/risk/coefficients.py

DATA is a folder of run files, one for each corpus. The rules and features were written while
looking at two thirds of each corpus's tasks; `--third` reports on the other third alone.
"""

import argparse
import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

import numpy as np

from day_one import weights
from day_one.weights import Corpus
from riskwake.formats.files import read_recordings
from riskwake.learn.examples import Example, examples_of
from riskwake.learn.fit import fit_examples
from riskwake.learn.fitting import FitLog, FitOptions
from riskwake.learn.locating import any_label
from riskwake.learn.metrics import auroc
from riskwake.learn.splits import folds_of, shuffled
from riskwake.locate.default_scorer import default_scores
from riskwake.locate.first_error import first_error
from riskwake.model.risk_profile import RiskProfile
from riskwake.risk import baseline, coefficients
from riskwake.risk.findings.rules import MESSAGES
from riskwake.risk.scorer import RiskModel

Reported = Callable[[Example], bool]
_HEADER = '''"""Made by `python -m day_one weights`, from the corpora in docs/papers.md.

Profiles are calibrated on what these give: read `riskwake.risk` before you change them.
"""
'''


def row(cells: Iterable[object]) -> None:
    words = ("–" if c is None else f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells)
    print("|", " | ".join(words), "|", flush=True)


@contextmanager
def without(name: str, corpora: dict[str, Corpus]) -> Iterator[None]:
    """Corpora whose names begin alike may share tasks, so they are left out together."""
    others = [runs for other, runs in corpora.items() if other[:3] != name[:3]]
    refitted = baseline.Baseline.named(weights.run_risk(others)).weights
    shipped = baseline.DEFAULT.weights.copy()
    baseline.DEFAULT.weights[:] = refitted
    with patch.dict(coefficients.STEP_SCORER, weights.step_scorer(others)):
        yield
    baseline.DEFAULT.weights[:] = shipped


def ranking(runs: Corpus, scores: Sequence[float]) -> float | None:
    return auroc(np.array([run.failed for run in runs], np.bool_), np.array(scores))


def stripped(run: Example, *, outcome: bool) -> Example:
    recording = replace(run.recording, labels=())
    if not outcome:
        recording = replace(recording, run=recording.run.replace(outcome=None))
    copy = Example(recording, run.goal, [node._replace(wrong=None) for node in run.nodes])
    vars(copy)["rows"] = run.rows  # spares working them out again
    return copy


def fitted(
    corpus: Corpus, outcomes: int, repeats: int, reported: Reported
) -> tuple[float | None, float, float]:
    """Fits on the traffic of three fifths of the tasks, with outcomes for so many of their runs.

    Gives the AUROC on the other tasks, and the shares of their good and failed runs that alarm.
    """
    found = []
    alarms: list[tuple[Example, bool]] = []
    for seed in range(repeats):
        fold_of = folds_of((run.task for run in corpus), seed, "day one")
        seen = [run for run in corpus if fold_of[run.task] < 3]
        unseen = [run for run in corpus if fold_of[run.task] >= 3 and reported(run)]
        known = set(shuffled((run.recording.run.id for run in seen), seed, "labels")[:outcomes])
        training = [stripped(run, outcome=run.recording.run.id in known) for run in seen]
        profile = fit_examples(training, RiskProfile(), seed, FitLog(), FitOptions()).profile
        model = RiskModel(profile)
        scored = [run.assess(model) for run in unseen]
        found.append(ranking(unseen, [steps[-1].run_risk for steps in scored]))
        alarms += zip(unseen, (any(a.alarm for a in steps) for steps in scored), strict=True)
    good, bad = (fmean([a for r, a in alarms if r.failed is f] or [0]) for f in (False, True))
    defined = [value for value in found if value is not None]
    return fmean(defined) if defined else None, good, bad


def measure(corpora: dict[str, Corpus], repeats: int, reported: Reported) -> None:
    risks, tops = {}, {}
    old = RiskModel(RiskModel().profile.replace(risk=RiskProfile(version=1, estimator="propuq")))
    row(("Corpus", "step count", "PropUQ", "no profile", "traffic", "30 outcomes"))
    print("  and then: good runs above 0.9; good and failed runs that are unusual")
    for name, corpus in corpora.items():
        runs = list(filter(reported, corpus))
        with without(name, corpora):
            model = RiskModel()
            scored = [(run, run.assess(model), run.assess(old)) for run in runs]
            tops[name] = [
                (default_scores(run.trace(new)).argmax() == at, first_error(was).argmax() == at)
                for run, new, was in scored
                if (at := any_label(run)) is not None
            ]
            if len({run.failed for run in runs}) < 2:
                continue
            traffic, *unusual = fitted(corpus, 0, repeats, reported)
            risks[name] = (
                ranking(runs, [len(run.nodes) for run in runs]),
                ranking(runs, [was[-1].run_risk for _, _, was in scored]),
                ranking(runs, [new[-1].run_risk for _, new, _ in scored]),
                traffic,
                fitted(corpus, 30, repeats, reported)[0],
                fmean(new[-1].run_risk > 0.9 for run, new, _ in scored if not run.failed),
                *unusual,
            )
        row((name, *risks[name]))
    with_tools = [name for name in corpora if weights.uses_tools(corpora[name])]
    means = np.nanmean(np.array([risks[n] for n in with_tools if n in risks], np.float64), 0)
    row(("mean, with tools", *(f"{mean:.3f}" for mean in means)))
    tops["pooled, with tools"] = [hit for name in with_tools for hit in tops[name]]
    row(("Corpus", "labelled failures", "top suspect right", "by first-error"))
    for name, hits in tops.items():
        if hits:
            row((name, len(hits), *np.mean(hits, 0).tolist()))


def rules(corpora: dict[str, Corpus], reported: Reported) -> None:
    """Each cell: the share of failures among the runs where it fires, and how many those are."""
    model = RiskModel()
    fired = {
        name: [
            (run.failed, {f.rule for step in run.assess(model) for f in step.findings})
            for run in corpus
            if reported(run)
        ]
        for name, corpus in corpora.items()
        if len({run.failed for run in corpus}) == 2
    }

    def cell(failed: list[bool | None]) -> str:
        return f"{fmean(map(bool, failed)):.0%} of {len(failed)}" if failed else "–"

    tables = [*fired.values(), [run for runs in fired.values() for run in runs]]
    row(("Rule", *fired, "all"))
    row(("every run", *(cell([failed for failed, _ in runs]) for runs in tables)))
    for rule in MESSAGES:
        row((f"`{rule}`", *(cell([f for f, found in runs if rule in found]) for runs in tables)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("measure", "rules", "weights"))
    parser.add_argument("data", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--third", action="store_true")
    arguments = parser.parse_args()
    corpora: dict[str, Corpus] = {
        path.name.split(".")[0]: examples_of(list(read_recordings(path)), RiskModel(), FitLog())
        for path in sorted(arguments.data.glob("*.jsonl.gz"))
    }

    def reported(run: Example) -> bool:
        return not arguments.third or zlib.crc32(run.task.encode()) % 3 == 0

    if arguments.what == "measure":
        measure(corpora, arguments.repeats, reported)
    elif arguments.what == "rules":
        rules(corpora, reported)
    else:
        print(_HEADER)
        for name, fit in (("RUN_RISK", weights.run_risk), ("STEP_SCORER", weights.step_scorer)):
            lines = json.dumps(fit(list(corpora.values())), indent=4)
            print(name, "=", lines.replace("\n}", ",\n}"))


if __name__ == "__main__":
    main()
