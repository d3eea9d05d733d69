"""Reads the runs in files, whatever kind they are."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from riskwake.formats.documents import Reader
from riskwake.formats.run_file import decode_run
from riskwake.formats.streams import open_bytes
from riskwake.model.errors import InputError
from riskwake.model.recording import Recording

_MAX_WARNINGS = 10
_log = logging.getLogger("riskwake")


def read_recordings(*paths: Path) -> Iterator[Recording]:
    """Streams: the runs before a bad one are yielded before the error."""
    ids: Counter[str] = Counter()
    unread: Counter[str] = Counter()
    try:
        for recording in _recordings(paths, unread):
            ids[recording.run.id] += 1
            yield recording
    finally:
        for cause, count in unread.most_common(_MAX_WARNINGS):
            times = "once" if count == 1 else f"{count:,} times"
            _log.warning("not understood, %s: %s", times, cause)
    if repeats := ids.total() - len(ids):
        _log.warning(
            "%d of the runs repeat an earlier one's id, such as %r; each copy counts as a run",
            repeats,
            ids.most_common(1)[0][0],
        )


def _recordings(paths: Iterable[Path], unread: Counter[str]) -> Iterator[Recording]:
    from riskwake.formats import span_file  # which would slow every command's start

    found = ((path, each) for path in paths for each in _read(path, unread))
    # Span files are read together, since a rotation cuts through runs.
    for are_runs, group in groupby(found, lambda pair: isinstance(pair[1], Recording)):
        if are_runs:
            yield from (recording for _, recording in group)
        else:
            yield from span_file.assemble(group, unread)


def _read(path: Path, unread: Counter[str]) -> Iterator[Any]:
    """Whole runs, or what each span says."""
    from riskwake.formats import sources, span_file

    with open_bytes(path) as stream:
        found: Iterator[Any]
        if span_file.is_protobuf(stream):
            found = span_file.in_protobuf(stream, path)
        else:
            documents = sources.records(Reader(stream, str(path)))
            head = [first] if (first := next(documents, None)) else []
            if first and sources.is_run(first.value):
                found = map(decode_run, chain(head, documents))
            else:
                found = sources.read(chain(head, documents), path.name, unread)
        if (earliest := next(found, None)) is None:
            raise InputError(f"{path}: holds no runs")
        yield earliest
        yield from found
