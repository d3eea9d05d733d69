"""`riskwake profiles`."""

import time
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from riskwake.cli.options import StoreUrl, other_apps
from riskwake.cli.terminal import print_json, printable
from riskwake.formats.profile_file import load_profile
from riskwake.model.errors import InputError
from riskwake.model.fit_report import FitReport
from riskwake.store.location import store_url

EXAMPLES = """Examples:
riskwake profiles --app support
riskwake profiles --app support --activate 3f9a
riskwake profiles --app support --restore"""


def profiles(
    app: Annotated[str, typer.Option(help="Whose profiles.")] = "default",
    activate: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Use this one for new runs. The start of an id will do."),
    ] = None,
    restore: Annotated[
        bool, typer.Option("--restore", help="Go back to the one that was active before.")
    ] = False,
    add: Annotated[
        Path | None, typer.Option(help="Store a profile that was fitted from files.")
    ] = None,
    store: StoreUrl = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON each.")] = False,
) -> None:
    """List an app's profiles, newest first, or change which is active."""
    if activate is not None and restore:
        raise InputError("give --activate or --restore, not both")
    from riskwake.store.store import Store

    profile = None if add is None else load_profile(add)
    with closing(Store(store_url(store), create=profile is not None)) as opened:
        stored = opened.profiles
        if profile and profile.id not in {report.profile_id for report in stored.offered(app)}:
            # Which runs it saw is unknown, so none from before now may count as unseen.
            added = FitReport(profile_id=profile.id or "", newest_run_ns=time.time_ns())
            stored.offer(app, profile, added)
        reports = stored.offered(app)
        if activate is not None:
            matches = [each.profile_id for each in reports if each.profile_id.startswith(activate)]
            if len(matches) > 1:
                raise InputError(f"several profiles start with {activate!r}; give more of the id")
            stored.activate(app, matches[0] if matches else activate)
        elif restore:
            stored.restore(app)
        active, misspelt = stored.active().get(app), other_apps(opened, app)
    for report in reports:
        if as_json:
            print_json({"active": report.profile_id == active, **report.model_dump(mode="json")})
            continue
        when = f"{datetime.fromtimestamp(report.stored_ns / 1e9):%b %d %H:%M}"
        source = f"from {report.runs} runs" if report.runs else "from files"
        print(f"{report.profile_id}  {when}  {source}{'  active' * (report.profile_id == active)}")
        if report.decision:
            print(f"  {printable(report.decision)}")
    if active is None and not as_json:
        hint = "" if reports else misspelt or "; `riskwake fit --app` makes one"
        print(f"The app {printable(app)} has no active profile{hint}.")
