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

    def ratio(trials: NDArray[np.float64], other: NDArray[np.float64]) -> str:
        with np.errstate(divide="ignore", invalid="ignore"):
            resampled = rate(trials[picks]) / rate(other[picks])
            return interval(float(rate(trials) / rate(other)), resampled, ".2f")

    rows, above = [], baseline
    for name, trials in data.items():
        repaired, steps, tokens, covered = trials.mean(0)
        gain = mean_with_interval(list(trials[:, 0] - baseline[:, 0]), "+.2f")
        gain, *ratios = (
            [""] * 3
            if trials is baseline
            else [gain, ratio(trials, baseline), ratio(trials, above)]
        )
        figures = [f"{steps:.1f}", f"{tokens:.0f}", f"{rate(trials):.2f}"]
        rows.append([name, f"{repaired:.2f}", gain, *figures, *ratios, f"{covered:.2f}"])
        above = trials
    header = [
        "arm",
        "repaired",
        f"less {baseline_name}",
        "steps redone",
        "tokens redone",
        "repairs per 1,000 tokens",
        f"× {baseline_name}",
        "× the row above",
        "coverage",
    ]
    print_table(f"{title} ({len(baseline)} failed runs)", header, rows)
