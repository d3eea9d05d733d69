"""`riskwake runs`."""

from datetime import datetime
from typing import Annotated

import typer
from pydantic import ValidationError
from rich.table import Table
from rich.text import Text

from riskwake.cli.options import AsJson, StoreUrl, existing_store, other_apps
from riskwake.cli.terminal import console, print_json, printable, risk_bar
from riskwake.cli.wording import run_fields, standing
from riskwake.model.base import explain
from riskwake.model.errors import InputError
from riskwake.model.recovery_result import recovery_result
from riskwake.model.run import Run

EXAMPLES = """Examples:
riskwake runs
riskwake runs --app support --failed --limit 100
riskwake runs --metadata release=b"""


def runs(
    store: StoreUrl = None,
    app: Annotated[str | None, typer.Option(help="Only this app's runs.")] = None,
    failed: Annotated[bool, typer.Option("--failed", help="Only runs that failed.")] = False,
    metadata: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Only runs with this metadata. May be repeated."),
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=2**31, help="At most this many.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List the stored runs, newest first."""
    with existing_store(store) as opened:
        try:
            found = opened.runs(
                app=app, success=False if failed else None, metadata=metadata or (), limit=limit
            )
        except ValidationError as error:
            raise InputError(f"--metadata: {explain(error).partition(': ')[2]}") from None
        hint = other_apps(opened, app)
    if as_json:
        for run in found:
            print_json(run_fields(run))
        return
    if not found:
        print(f"No stored run matches{hint}.")
        return
    table = Table("run", "started", "app", "risk", "outcome", "attempts", box=None, pad_edge=False)
    table.columns[0].no_wrap = table.columns[3].no_wrap = True
    for run in found:
        started = datetime.fromtimestamp((run.started_ns or 0) / 1e9)
        table.add_row(
            printable(run.id),
            f"{started:%b %d %H:%M:%S}",
            printable(run.app),
            risk_bar(run.risk),
            standing(run) + _recovery(run),
            str(len(run.attempts)),
        )
    console().print(table)
    if replayed := [run.replayed for run in found if run.replayed]:
        beyond = sum(not replay.repaired for replay in replayed)
        print(f"Replay labelled {len(replayed)} of these runs, and could not repair {beyond}.")
    if any(run.profile_id is None for run in found):
        print("For runs without a profile, risk is a score and not a probability.")


def _recovery(run: Run) -> Text:
    result = recovery_result(run)
    return Text("" if result in (None, "repaired") else f" ({result})".replace("_", " "), "dim")
