"""Where `import` and `export` write their run file."""

import gzip
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Annotated

import typer

from riskwake.formats.run_file import encode_run
from riskwake.model.errors import InputError
from riskwake.model.recording import Recording

Out = Annotated[
    Path | None,
    typer.Option(
        "--out", help="The run file to write, zipped if it ends in .gz. Default: print it."
    ),
]


def write_runs(recordings: Iterable[Recording], out: Path | None) -> None:
    """A file appears whole or not at all, so an error leaves the old one as it was."""
    if out is None or str(out) == "-":
        _write(recordings, sys.stdout.buffer)
        return
    try:
        if out.exists() and not out.is_file():  # a pipe or a device must not be replaced
            with out.open("wb") as stream:
                count = _write(recordings, stream)
        else:
            count = _replace(recordings, out.resolve())
    except OSError as error:
        raise InputError(f"{out}: cannot be written: {error.strerror}") from None
    print(f"Wrote {count} run{'s' * (count != 1)} to {out}.", file=sys.stderr)


def _replace(recordings: Iterable[Recording], out: Path) -> int:
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        draft = Path(scratch, out.name)
        with gzip.open(draft, "wb") if out.suffix == ".gz" else draft.open("wb") as stream:
            count = _write(recordings, stream)
        draft.replace(out)
    return count


def _write(recordings: Iterable[Recording], stream: IO[bytes] | gzip.GzipFile) -> int:
    count = 0
    for recording in recordings:
        stream.write(encode_run(recording).encode(errors="replace") + b"\n")
        count += 1
    stream.flush()
    return count
