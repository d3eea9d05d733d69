"""`riskwake import`."""

import sys
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from riskwake.cli.options import existing_store, recordings_in
from riskwake.cli.run_output import Out, write_runs
from riskwake.cli.terminal import printable
from riskwake.formats.dialects import values
from riskwake.model.base import encodable
from riskwake.model.errors import InputError
from riskwake.model.recording import Recording
from riskwake.store.location import store_url

if TYPE_CHECKING:
    from riskwake.formats.scores import Scores

EXAMPLES = """Examples:
riskwake import traces.jsonl --scores scores.csv --failed-if "correctness < 0.5" --out runs.jsonl
riskwake import chats/*.json --app support --store .riskwake/runs.db"""


def import_(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="FILE",
            help="Spans, tracing tools' exports, chat logs, trajectories or run files.",
        ),
    ] = None,
    out: Out = None,
    system: Annotated[str | None, typer.Option(help="The app or model that made the runs.")] = None,
    app: Annotated[str | None, typer.Option(help="The app to file the runs under.")] = None,
    store: Annotated[
        str | None, typer.Option(help="Put the runs into this store, a URL or path.")
    ] = None,
    scores: Annotated[
        Path | None,
        typer.Option(help="CSV or JSON Lines of scores by run, trace or thread id, for outcomes."),
    ] = None,
    failed_if: Annotated[
        list[str] | None,
        typer.Option(help='Which scores are failures, as in "correctness < 0.5". May be repeated.'),
    ] = None,
) -> None:
    """Convert other tools' traces, logs and scores to a run file, or put them into the store."""
    from riskwake.formats.scores import Rule, Scores

    if out and any(path and out.resolve() == path.resolve() for path in (*(files or ()), scores)):
        raise InputError(f"{out}: is one of the files to import; choose another for --out")
    if failed_if and not scores:
        raise InputError("--failed-if needs --scores, which may name the export itself")
    if not files and not (scores and store and not out):
        raise typer.BadParameter("name a file, or give --scores and --store", param_hint="FILE")
    joined = Scores(scores, [Rule.parse(rule) for rule in failed_if or ()]) if scores else None
    if files:
        named = {"system": system and encodable(system), "app": values.name(app)}
        recordings = _converted(files, {key: name for key, name in named.items() if name}, joined)
        _store(recordings, store, out) if store else write_runs(recordings, out)
    elif joined:
        _judge_stored(joined, store, app)
    if joined:
        _tell_matches(joined)


def _converted(
    files: list[Path], named: dict[str, str], scores: "Scores | None"
) -> Iterator[Recording]:
    for recording in recordings_in(files, "Importing"):
        run = recording.run.replace(**named)
        if scores and (outcome := scores.outcome_of(run, (step.id for step in recording.steps))):
            run = run.replace(outcome=outcome)
        yield replace(recording, run=run)


def _store(recordings: Iterator[Recording], url: str, out: Path | None) -> None:
    from riskwake.pipeline.intake.history import History
    from riskwake.store.store import Store

    with closing(Store(store_url(url))) as store:
        history = History(store)
        added = history.add(recordings)
        write_runs(added, out) if out else deque(added, maxlen=0)
    counts = history.counts
    _say(f"Runs added to {store.name}: {counts['added']:,}. There already: {counts['known']:,}.")
    if counts["judged"]:
        _say(f"Of those, given a new outcome: {counts['judged']:,}.")
    if counts["different"]:
        raise InputError(
            f"left out {counts['different']:,} of the runs, as others in the store have their ids; "
            "give them new ids"
        )


def _judge_stored(scores: "Scores", url: str | None, app: str | None) -> None:
    from riskwake.pipeline.intake.history import History

    with existing_store(url) as store:
        history = History(store)
        for run in store.runs(app=app):
            if outcome := scores.outcome_of(run):
                history.judge(run, outcome)
    _say(f"Stored runs given a new outcome: {history.counts['judged']:,}.")


def _tell_matches(scores: "Scores") -> None:
    runs = scores.runs
    _say(
        f"{scores.matched:,} of {scores.rows:,} rows of scores matched. "
        f"Runs that failed: {runs[False]:,}. Runs that passed: {runs[True]:,}."
    )
    if scores.matched < scores.rows:
        _say(f"No run has the id {printable(repr(scores.unmatched_id()))[:100]}, for one.")


def _say(text: str) -> None:
    print(text, file=sys.stderr)
