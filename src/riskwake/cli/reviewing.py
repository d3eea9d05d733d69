"""The work of `riskwake review`: the estimate, asking or batch files, and the report."""

import json
import sys
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from riskwake.cli.review_sources import FileRuns, Item, StoredRuns
from riskwake.cli.review_wording import review_line
from riskwake.cli.terminal import print_json, printable, progress
from riskwake.formats.documents import read_documents
from riskwake.formats.streams import errors_at
from riskwake.learn.fitting import counted
from riskwake.model.errors import InputError, RiskwakeError
from riskwake.model.review import Review
from riskwake.model.usage import Usage
from riskwake.pipeline.prices import cost_of
from riskwake.review.batch_files import reply_line, request_line
from riskwake.review.budget import OverBudget
from riskwake.review.chat import prompt_tokens
from riskwake.review.chat_replies import Completion, NoReply, Wasted
from riskwake.review.client import ReviewClient
from riskwake.review.prompt import REPLY_TOKENS
from riskwake.review.questions import NoText, Questions

Source = FileRuns | StoredRuns
Answers = Iterator[tuple[Item, Review | NoReply]]

_REFUSALS_IN_A_ROW = 5
_FIELDS = {"reason", "failure", "kind", "suspects", "advice", "failed"}


def estimate(
    source: Source, questions: Questions, model: str | None, client: ReviewClient | None
) -> None:
    runs = tokens = known = 0
    for item in progress(source, "Estimating"):
        with suppress(NoText):
            messages = questions.about(item.run, item.steps).messages
            if client and client.chat.remembered(messages) is not None:
                known += 1
            else:
                runs, tokens = runs + 1, tokens + prompt_tokens(messages)
    most = Usage(model=model, calls=runs, input_tokens=tokens, output_tokens=runs * REPLY_TOKENS)
    cost = cost_of([most])
    price = f" That is up to {cost.in_money()}." if cost.dollars is not None else ""
    if cost.unpriced_models:
        price = f" For a price, set RISKWAKE_PRICES={model}=IN/OUT, in dollars a million tokens."
    _tell(
        f"{counted(runs, 'run')} to review{f', and {known} already answered' * bool(known)}: "
        f"about {tokens:,} tokens in, and up to {most.output_tokens:,} out, not counting any "
        f"reasoning.{price}"
    )


def write_requests(source: Source, questions: Questions, model: str | None, path: Path) -> None:
    count = 0
    try:
        with path.open("w", encoding="ascii") as stream:
            for item in progress(source, "Writing"):
                with suppress(NoText):
                    messages = questions.about(item.run, item.steps).messages
                    print(json.dumps(request_line(item.key, model, messages)), file=stream)
                    count += 1
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None
    unnamed = " They name no model; give --judge-model if the provider needs one." * (not model)
    _tell(f"Wrote {counted(count, 'request')} to {path}.{unnamed}")


def replied(source: Source, questions: Questions, path: Path) -> Answers:
    replies: dict[str, Completion | NoReply] = {}
    for document in read_documents(path):
        with errors_at(document.place):
            key, reply = reply_line(document.value)
        if not isinstance(replies.get(key), Completion):  # a second batch may retry the first's
            replies[key] = reply
    for item in progress(source, "Reading replies"):
        try:
            reply = replies.get(item.key, NoReply(f"{path} has no reply for it"))
            if isinstance(reply, NoReply):
                raise reply
            yield item, questions.review(questions.about(item.run, item.steps), reply)
        except NoReply as error:
            yield item, error


def asked(source: Source, client: ReviewClient, concurrency: int) -> Answers:
    """In the source's order. Stops at a spent budget, or at an endpoint that keeps refusing."""

    def ask(item: Item) -> tuple[Item, Review | NoReply]:
        try:
            return item, client.review(item.run, item.steps)
        except NoReply as error:
            return item, error

    items, refusals, stop = progress(source, "Reviewing"), 0, None
    under_way: deque[Future[tuple[Item, Review | NoReply]]] = deque()
    pool = ThreadPoolExecutor(concurrency, "riskwake-review")
    try:
        while True:
            while not stop and len(under_way) < concurrency and (item := next(items, None)):
                under_way.append(pool.submit(ask, item))
            if not under_way:
                break
            yield (answered := under_way.popleft().result())
            if not isinstance(answer := answered[1], NoText):
                refused = isinstance(answer, NoReply) and not isinstance(answer, Wasted)
                refusals = refusals + 1 if refused else 0
                if isinstance(answer, OverBudget) or refusals == _REFUSALS_IN_A_ROW:
                    stop = answer
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    if stop:
        more = " Raise --judge-token-budget, or" if isinstance(stop, OverBudget) else " Then"
        raise RiskwakeError(f"the reviewer stopped: {stop}.{more} run this again to resume")


def report(source: Source, answers: Answers, as_json: bool) -> None:
    reviewed = failed = tokens = 0
    problems: list[NoReply] = []
    for item, answer in answers:
        if isinstance(answer, Review):
            source.keep(item, answer)
            reviewed, failed = reviewed + 1, failed + answer.failed
            tokens += answer.tokens_used
        else:
            problems.append(answer)
        _show(item.run.id, answer, as_json)
    if problems and not reviewed:
        raise RiskwakeError(f"no run was reviewed: {problems[0]}")
    source.finish()
    _tell(f"The reviewer failed {failed} of {counted(reviewed, 'run')}, for {tokens:,} tokens.")
    if problems:
        _tell(f"Not reviewed: {counted(len(problems), 'run')}. The first: {problems[0]}.")


def _show(run_id: str, answer: Review | NoReply, as_json: bool) -> None:
    if as_json and isinstance(answer, Review):
        fields = answer.model_dump(mode="json", include=_FIELDS)
        print_json({"run_id": run_id, **fields, "tokens": answer.tokens_used})
    elif as_json:
        unknown: dict[str, object] = {**dict.fromkeys(sorted(_FIELDS)), "suspects": []}
        print_json({"run_id": run_id, **unknown, "error": str(answer)})
    else:
        said = review_line(answer) if isinstance(answer, Review) else f"unknown, since {answer}"
        print(printable(f"{run_id}: {said}"), flush=True)


def _tell(words: str) -> None:
    print(printable(words), file=sys.stderr)
