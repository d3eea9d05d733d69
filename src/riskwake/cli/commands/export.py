"""`riskwake export`."""

from typing import Annotated

import typer

from riskwake.cli.options import StoreUrl, existing_store, other_apps
from riskwake.cli.run_output import Out, write_runs
from riskwake.model.errors import InputError

EXAMPLES = """Examples:
riskwake export --app support --out runs.jsonl.gz
riskwake export --failed | riskwake locate -"""


def export(
    out: Out = None,
    store: StoreUrl = None,
    app: Annotated[str | None, typer.Option(help="Only this app's runs.")] = None,
    failed: Annotated[
        bool, typer.Option("--failed", help="Only runs whose first attempt failed.")
    ] = False,
) -> None:
    """Write the stored runs that have ended to a run file: first attempts, oldest first."""
    with existing_store(store) as opened:
        ended = [run.id for run in reversed(opened.runs(app=app)) if run.status == "ended"]
        if not ended:
            whose = f" of the app {app}" if app else ""
            raise InputError(f"the store has no run{whose} that ended{other_apps(opened, app)}")
        recordings = (stored.recording() for run_id in ended if (stored := opened.load(run_id)))
        write_runs((r for r in recordings if not failed or r.success is False), out)
