"""An evaluation, as tables."""

from collections.abc import Iterator, Sequence

from rich.table import Column, Table

from riskwake.cli.terminal import console, printable
from riskwake.learn.figures import AlarmFigures, Evaluation, SetFigures
from riskwake.learn.series import RISK, STEP_COUNT
from riskwake.learn.set_figures import TOP_STEP
from riskwake.model.suspects import DEFAULT_ALPHA

Cell = str | float | None


def show(found: Evaluation) -> None:
    out = console()
    out.print(f"{found.runs} runs of {found.tasks} tasks; {found.failures} failed.")
    for line in _headlines(found):
        out.print(printable(line), soft_wrap=True)
    for title, header, rows in (*_risk_tables(found), *_set_tables(found.sets)):
        out.print(f"\n{title}", style="bold", soft_wrap=True)
        out.print(_table(header, rows))
    if figures := found.calibration:
        out.print(
            f"\nCalibration error of risk: {figures.error:.3f} at runs' ends, "
            f"{figures.error_all_steps:.3f} over all steps."
        )
    if not found.estimators:
        out.print("\nNo figures for risk: they need `success` on runs, both true and false.")
    if not found.sets:
        out.print("\nNo figures for locating: they need `decisive_step` on more failed runs.")
    for note in found.notes:
        out.print(f"{printable(note)}.", style="dim", soft_wrap=True)


def _headlines(found: Evaluation) -> Iterator[str]:
    if (risk := found.estimators.get(RISK)) and risk.auroc is not None:
        baseline = found.estimators[STEP_COUNT].auroc
        yield f"Risk predicts failure with AUROC {risk.auroc:.2f}; the step count, {baseline:.2f}."
    if (alarm := found.alarms.get(RISK)) and None not in (alarm.caught, alarm.false_alarms):
        caught, false_alarms = f"{alarm.caught:.0%}", f"{alarm.false_alarms:.0%}"
        yield f"The alarm sounds on {caught} of failures, and on {false_alarms} of good runs."
    if found.unusual is not None:
        yield f"{found.unusual:.0%} of the runs are marked as unusual."
    if backed := _backed(found.sets):
        row = min(backed, key=lambda row: abs(row.alpha - DEFAULT_ALPHA))
        yield (
            f"Suspect sets ({row.scorer}, {row.method}, α = {row.alpha}) hold {row.coverage:.0%} "
            f"of the errors and rule out {row.ruled_out:.0%} of the steps; "
            f"guessing would rule out {1 - row.coverage:.0%}."
        )


def _backed(sets: Sequence[SetFigures]) -> list[SetFigures]:
    """The conformal ones. Few labels back only a large alpha."""
    return [row for row in sets if row.method != TOP_STEP]


def _table(header: Sequence[str], rows: Sequence[Sequence[Cell]]) -> Table:
    """Leaves out the columns that have no figure."""
    shown = [n for n in range(len(header)) if any(row[n] is not None for row in rows)]
    columns = (Column(header[n], justify="right" if n else "left", overflow="fold") for n in shown)
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(_text(row[n]) for n in shown))
    return table


def _text(cell: Cell) -> str:
    if cell is None:
        return "–"
    return f"{cell:.3f}" if isinstance(cell, float) else printable(str(cell))


def _alarm_cells(alarm: AlarmFigures | None) -> list[Cell]:
    if alarm is None:
        return [None] * 3
    ahead = None if alarm.steps_ahead is None else f"{alarm.steps_ahead:.1f}"
    return [alarm.false_alarms, alarm.caught, ahead]


_Tables = Iterator[tuple[str, Sequence[str], Sequence[Sequence[Cell]]]]
_ALARM_HEADER = ("false alarms", "caught", "steps ahead")


def _risk_tables(found: Evaluation) -> _Tables:
    estimators = found.estimators
    if not estimators:
        return
    yield (
        "Predicting failure",
        ("estimator", "AUROC", "95% interval", "within system", "AUPRC", "PRR", "step AUROC"),
        [
            (name, f.auroc, interval, within, f.auprc, f.prr, f.step_auroc)
            for name, f in estimators.items()
            for within in [f.auroc_within_system if len(found.systems) > 1 else None]
            for interval in [f.interval and f"{f.interval[0]:.2f}–{f.interval[1]:.2f}"]
        ],
    )
    if estimators[RISK].auroc is not None and (prefixes := estimators[RISK].auroc_by_prefix):
        rows = [(name, *f.auroc_by_prefix.values()) for name, f in estimators.items()]
        yield "AUROC from a run's first steps", ("estimator", *map(str, prefixes)), rows
    if found.alarms:
        rows = [(name, *_alarm_cells(alarm)) for name, alarm in found.alarms.items()]
        yield "The alarm", ("raised by", *_ALARM_HEADER), rows
    if len(found.systems) > 1:
        yield (
            "By system",
            ("system", "runs", "failed", "AUROC", STEP_COUNT, "calibration error", *_ALARM_HEADER),
            [
                (
                    name or "(none)",
                    system.runs,
                    system.failures,
                    *(estimators[by].auroc_by_system[name] for by in (RISK, STEP_COUNT)),
                    system.calibration_error,
                    *_alarm_cells(system.alarm),
                )
                for name, system in found.systems.items()
            ],
        )


def _set_tables(sets: Sequence[SetFigures]) -> _Tables:
    """Every method with the first scorer, and every scorer with the first method."""
    if not (backed := _backed(sets) or sets):
        return
    alphas = sorted({row.alpha for row in backed})
    first = min(backed, key=lambda row: abs(row.alpha - DEFAULT_ALPHA))
    rows = [row for row in sets if row.alpha == first.alpha]
    shares = {(r.scorer, r.method, r.alpha): f"{r.coverage:.2f} / {r.ruled_out:.2f}" for r in sets}
    header = (*(f"α = {alpha}" for alpha in alphas), "scorer calls", "rollback coverage", "redone")

    def cells(row: SetFigures) -> tuple[Cell, ...]:
        return (
            *(shares.get((row.scorer, row.method, alpha)) for alpha in alphas),
            f"{row.scorer_calls:.1f}",
            f"{row.rollback_coverage:.2f}",
            f"{row.rollback_cost:.2f}",
        )

    yield (
        f"Locating with the scorer {printable(first.scorer)} (top-1 accuracy {first.top1:.2f}): "
        f"coverage / share ruled out, and the cost at α = {first.alpha}",
        ("method", *header),
        [(row.method, *cells(row)) for row in rows if row.scorer == first.scorer],
    )
    by_scorer = [row for row in rows if row.method == first.method]
    if len(by_scorer) > 1:
        yield (
            f"The same for each scorer, with the method {first.method}",
            ("scorer", *header, "top-1"),
            [(row.scorer, *cells(row), f"{row.top1:.2f}") for row in by_scorer],
        )
