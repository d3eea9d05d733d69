"""`riskwake review`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from riskwake.cli.option_groups import with_option_groups
from riskwake.cli.options import AsJson, StoreUrl, existing_store
from riskwake.cli.reviewer_options import ReviewerFlags
from riskwake.cli.run_output import write_runs
from riskwake.locate.defaults import JUDGE_TOKEN_BUDGET
from riskwake.util.arguments import require

EXAMPLES = """Examples:
riskwake review runs.jsonl --judge-url http://localhost:8000/v1 --judge-model qwen --out done.jsonl
riskwake review --app support --share 0.2 --judge-url https://api.openai.com/v1 --judge-model gpt-5
riskwake review runs.jsonl --judge-model gpt-5 --requests batch.jsonl
riskwake review runs.jsonl --judge-model gpt-5 --replies batch-output.jsonl --json"""


@with_option_groups
def review(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="FILE", help="Run or span files. Or give --app."),
    ] = None,
    app: Annotated[
        str | None, typer.Option(help="Review this app's stored runs, and store the reviews.")
    ] = None,
    store: StoreUrl = None,
    share: Annotated[
        float, typer.Option(min=0, max=1, help="Review only this share, drawn at random.")
    ] = 1,
    out: Annotated[
        Path | None, typer.Option(help="Write the files' runs here with their reviews, for `fit`.")
    ] = None,
    requests: Annotated[
        Path | None, typer.Option(help="Ask nothing; write a batch's input file, as OpenAI's.")
    ] = None,
    replies: Annotated[
        Path | None, typer.Option(help="Ask nothing; read that batch's output file.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Stop after the estimate of the cost.")
    ] = False,
    as_json: AsJson = False,
    judge_token_budget: Annotated[
        int, typer.Option(min=0, help="The tokens that this command may spend.")
    ] = JUDGE_TOKEN_BUDGET,
    judge_cache: Annotated[
        Path, typer.Option(help="A folder that keeps replies, so that the command resumes.")
    ] = Path(".riskwake-replies"),
    judge_concurrency: Annotated[
        int, typer.Option(min=1, max=64, help="The requests that are under way at once.")
    ] = 4,
    *,
    flags: ReviewerFlags,
) -> None:
    """Have a model read each run once, and say whether it failed, where, and why."""
    from riskwake.cli import reviewing
    from riskwake.cli.review_sources import FileRuns, StoredRuns
    from riskwake.review.budget import Budget
    from riskwake.review.client import ReviewClient
    from riskwake.review.questions import Questions
    from riskwake.review.reply_cache import ReplyCache

    require(bool(files) != bool(app), "give either files or --app")
    require(not (out and app), "--out is for files; --app stores its reviews")
    require(not (requests and (replies or out)), "--requests goes with neither --replies nor --out")
    for written, read in [(out, replies), *((requests, file) for file in files or ())]:
        same = written and read and written.resolve() == read.resolve()
        require(not same, f"{read} is an input, and would be overwritten")
    require(
        bool(requests or replies or dry_run or flags.judge_url),
        "give --judge-url and --judge-model, or --requests or --replies for batch files",
    )
    context = flags.judge_context_tokens
    questions = Questions(flags.judge_model, flags.rubric, context, flags.review_threshold)
    client = None
    if flags.judge_url and not (requests or replies):
        reviewer = flags.load(hourly_tokens=context)  # the command has a budget of its own
        client = ReviewClient(reviewer, Budget(judge_token_budget), ReplyCache(judge_cache))
    with ExitStack() as stack:
        source: FileRuns | StoredRuns = (
            StoredRuns(stack.enter_context(existing_store(store)), app, share)
            if app
            else FileRuns(files or [], share)
        )
        if not replies:
            reviewing.estimate(source, questions, flags.judge_model, client)
        if dry_run:
            return
        if requests:
            reviewing.write_requests(source, questions, flags.judge_model, requests)
            return
        if client:
            answers = reviewing.asked(source, client, judge_concurrency)
        else:
            answers = reviewing.replied(source, questions, replies or Path())
        try:
            reviewing.report(source, answers, as_json)
        finally:  # what was paid for is written, even if the rest was not reviewed
            if out and isinstance(source, FileRuns) and source.reviewed:
                write_runs(source.recordings, out)
