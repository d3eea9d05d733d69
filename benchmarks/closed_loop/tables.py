"""Figures with 95% intervals, from a bootstrap over tasks that is paired across arms."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Trial(NamedTuple):
    repaired: bool
    steps: int
    tokens: int
    covered: bool
    """The first rollback discarded the first wrong step."""


def interval(estimate: float, resampled: NDArray[np.float64], form: str) -> str:
    low, high = np.nanpercentile(resampled, [2.5, 97.5])
    return f"{estimate:{form}} ({low:{form}} to {high:{form}})"


def mean_with_interval(values: Sequence[float], form: str = ".2f") -> str:
    picks = np.random.default_rng(0).integers(len(values), size=(4000, len(values)))
    return interval(float(np.mean(values)), np.array(values, dtype=float)[picks].mean(1), form)


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    print("\n".join(["", title, "", *lines]), flush=True)


def compare(title: str, arms: Mapping[str, Sequence[Trial]]) -> None:
    """The first arm is the baseline."""
    data = {name: np.array(trials, dtype=float) for name, trials in arms.items()}
    baseline_name, baseline = next(iter(data.items()))
    picks = np.random.default_rng(0).integers(len(baseline), size=(4000, len(baseline)))

    def rate(trials: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray(1000 * trials[..., 0].sum(-1) / trials[..., 2].sum(-1))

    rows = []
    for name, trials in data.items():
        repaired, steps, tokens, covered = trials.mean(0)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = interval(
                float(rate(trials) / rate(baseline)),
                rate(trials[picks]) / rate(baseline[picks]),
                ".2f",
            )
        gain = mean_with_interval(list(trials[:, 0] - baseline[:, 0]), "+.2f")
        against = ["", ""] if name == baseline_name else [gain, ratio]
        figures = [f"{steps:.1f}", f"{tokens:.0f}", f"{rate(trials):.2f}"]
        rows.append([name, f"{repaired:.2f}", against[0], *figures, against[1], f"{covered:.2f}"])
    header = [
        "arm",
        "repaired",
        f"less {baseline_name}",
        "steps redone",
        "tokens redone",
        "repairs per 1,000 tokens",
        f"× {baseline_name}",
        "coverage",
    ]
    print_table(f"{title} ({len(baseline)} failed runs)", header, rows)
