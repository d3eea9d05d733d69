"""`riskwake import`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from riskwake.cli.run_output import Out, write_runs
from riskwake.model.base import encodable
from riskwake.model.errors import InputError
from riskwake.model.recording import Recording

EXAMPLES = """Examples:

riskwake import tau2-results.json --out runs.jsonl

riskwake import chats/*.json | riskwake score -"""


def import_(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...",
            help="tau-bench or τ² results, Who&When logs, or OpenAI chat messages.",
        ),
    ],
    out: Out = None,
    system: Annotated[str | None, typer.Option(help="The app or model that made the runs.")] = None,
) -> None:
    """Convert other tools' logs to a run file."""
    from riskwake.formats.importers import import_file

    if out and any(out.resolve() == path.resolve() for path in files):
        raise InputError(f"{out}: is one of the files to import; choose another for --out")

    def recordings() -> Iterator[Recording]:
        for path in files:
            for recording in import_file(path):
                named = encodable(system) if system else recording.run.system
                yield replace(recording, run=recording.run.replace(system=named))

    write_runs(recordings(), out)
