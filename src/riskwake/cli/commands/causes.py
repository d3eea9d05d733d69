"""`riskwake causes`."""

import sys
import time
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic import ValidationError
from rich.table import Table

from riskwake.cli.options import StoreUrl, existing_store, other_apps
from riskwake.cli.terminal import console, print_json, printable
from riskwake.model.base import explain
from riskwake.model.errors import InputError

if TYPE_CHECKING:
    from riskwake.store.causes import Breakdown, Totals

EXAMPLES = """Examples:
riskwake causes --app support
riskwake causes --app support --since 24h --by metadata.release --json"""


def causes(
    app: Annotated[str | None, typer.Option(help="Default: the app of the newest run.")] = None,
    since: Annotated[str, typer.Option(help="How far back, as in 30m, 12h, 7d or 4w.")] = "7d",
    by: Annotated[str, typer.Option(help="agent, tool, kind or metadata.KEY.")] = "agent",
    limit: Annotated[int, typer.Option(help="At most this many groups, up to 200.")] = 50,
    store: StoreUrl = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON a group.")] = False,
) -> None:
    """Say what an app's failures are put down to, worst first."""
    from riskwake.store.causes import CauseQuery

    with existing_store(store) as opened:
        app = app or next((run.app for run in opened.runs(limit=1)), "default")
        try:
            wanted = CauseQuery(app=app, since=since, by=by, limit=limit)
        except ValidationError as error:
            raise InputError(f"--{explain(error)}") from None
        if not opened.backfill(0):
            print("Indexing the runs that an earlier release stored, once.", file=sys.stderr)
            while not opened.backfill():
                time.sleep(0.1)  # other writers' turn
        with opened.causes(app, since) as period:
            totals, breakdown = period.totals(), period.breakdown(wanted.by, limit)
            facets = period.metadata_facets()
        hint = other_apps(opened, app)
    if as_json:
        for group in breakdown.groups:
            print_json(group.model_dump())
    elif not totals.total.runs:
        print(f"No run of {printable(app)} began and ended in the last {since}{hint}.")
    else:
        _show(totals, breakdown, since)
        if facets and not breakdown.groups:
            print(f"--by can also be: {printable(', '.join(facets))}.")


def _show(totals: "Totals", breakdown: "Breakdown", since: str) -> None:
    total, name = totals.total, printable(breakdown.by.removeprefix("metadata."))
    print(
        f"{printable(totals.app)}, last {since}: {total.failures:,} of {total.runs:,} runs failed "
        f"({total.known:,} known, {total.estimated:,} estimated; {total.repaired:,} then repaired)."
    )
    table = Table(name, box=None, pad_edge=False)
    for column in ("failures", "known", "estimated", "runs", "rate", "before", "trend"):
        table.add_column(column, justify="right", no_wrap=True)
    for group in breakdown.groups:
        table.add_row(
            printable(group.key),
            *(f"{n:,}" for n in (group.failures, group.known, group.estimated, group.runs)),
            _rate(group.failures, group.runs),
            _rate(group.failures_before, group.runs_before),
            group.trend,
        )
    if breakdown.groups:
        console().print(table)
    if breakdown.unassigned:
        print(f"Failures with no {name} to name: {breakdown.unassigned:,}.")
    if breakdown.more:
        print("Groups with fewer failures are left out; see --limit.")
    if totals.without_outcome:
        print(f"Runs with no outcome, which may have failed unseen: {totals.without_outcome:,}.")


def _rate(failures: int, runs: int) -> str:
    return f"{failures / runs:.1%}" if runs else "–"
