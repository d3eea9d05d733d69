"""Arguments that several commands take, and what they load."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from riskwake.cli.terminal import printable, progress
from riskwake.formats.files import read_recordings
from riskwake.formats.profile_file import load_profile
from riskwake.model.profile import Profile
from riskwake.model.recording import Recording
from riskwake.store.location import store_url

if TYPE_CHECKING:
    from riskwake.store.store import Store

Files = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE", help="Run or span files, plain or gzipped; - is standard input."
    ),
]
ProfilePath = Annotated[
    Path | None, typer.Option("--profile", help="A profile from `riskwake fit`.")
]
StoreUrl = Annotated[
    str | None,
    typer.Option("--store", help="A URL or path. Default: RISKWAKE_STORE, or .riskwake/runs.db."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one line of JSON per run.")]
Seed = Annotated[int, typer.Option(help="Seeds splits and tie-breaking.")]


def profile_or_empty(path: Path | None) -> Profile:
    return Profile() if path is None else load_profile(path)


def recordings_in(files: list[Path], doing: str) -> Iterator[Recording]:
    return progress(read_recordings(*files), doing)


def existing_store(given: str | None) -> "closing[Store]":
    from riskwake.store.store import Store

    return closing(Store(store_url(given), create=False))


def other_apps(store: "Store", app: str | None) -> str:
    """To end a message with, if the app that was asked for has no runs and others do."""
    if app is None or store.runs(app=app, limit=1) or not (apps := store.catalogue.apps()):
        return ""
    return f"; the store's apps are: {printable(', '.join(apps[:10]))}"
