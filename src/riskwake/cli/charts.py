"""An evaluation, as charts. Needs matplotlib."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from riskwake.learn.figures import Evaluation, SetFigures
from riskwake.learn.set_figures import TOP_STEP
from riskwake.model.errors import InputError
from riskwake.util.extras import require_extra


def prepare(folder: Path) -> None:
    """Fails before the long work, and not after it."""
    require_extra("plots", "--plots")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot make the folder for plots: {error.strerror}") from None


@contextmanager
def _chart(path: Path, title: str, x: str, y: str) -> Iterator[Any]:
    from matplotlib import colormaps
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.8), layout="constrained")
    axes = figure.subplots()
    axes.set_prop_cycle(color=[colormaps["tab20"](n) for n in (*range(0, 20, 2), *range(1, 20, 2))])
    axes.set(xlabel=x, ylabel=y)
    axes.set_title(title, parse_math=False)
    axes.grid(alpha=0.25)
    yield axes
    for label in figure.legend(loc="outside right upper", frameon=False).get_texts():
        label.set_parse_math(False)
    try:
        figure.savefig(path, dpi=130)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def draw(found: Evaluation, folder: Path) -> None:
    curves = {
        name: figures.auroc_by_prefix
        for name, figures in found.estimators.items()
        if figures.auroc is not None and figures.auroc_by_prefix
    }
    if curves:
        path = folder / "auroc-by-prefix.png"
        with _chart(path, "How early failure shows", "steps seen", "AUROC") as axes:
            for name, curve in curves.items():
                axes.plot(list(curve), list(curve.values()), marker=".", label=name)
    if found.calibration:
        path = folder / "calibration.png"
        with _chart(path, "Risk at runs' ends", "stated risk", "share that failed") as axes:
            said, seen, _ = zip(*found.calibration.curve, strict=True)
            axes.plot((0, 1), (0, 1), "k--", label="perfect")
            axes.plot(said, seen, marker="o", label="risk")
    if sets := [row for row in found.sets if row.method != TOP_STEP]:
        _draw_sets(sets, folder)


def _draw_sets(sets: Sequence[SetFigures], folder: Path) -> None:
    scorer, method = sets[0].scorer, sets[0].method
    alphas = sorted({row.alpha for row in sets})
    with _chart(folder / "coverage.png", f"Scorer: {scorer}", "α", "coverage") as axes:
        axes.plot(alphas, [1 - alpha for alpha in alphas], "k--", label="1 − α")
        for name in dict.fromkeys(row.method for row in sets):
            own = [row for row in sets if (row.scorer, row.method) == (scorer, name)]
            axes.plot([r.alpha for r in own], [r.coverage for r in own], marker=".", label=name)
    with _chart(folder / "ruled-out.png", f"Method: {method}", "α", "share ruled out") as axes:
        for name in dict.fromkeys(row.scorer for row in sets):
            own = [row for row in sets if (row.scorer, row.method) == (name, method)]
            axes.plot([r.alpha for r in own], [r.ruled_out for r in own], marker=".", label=name)
