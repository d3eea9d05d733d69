"""Measures a reviewer on public runs whose outcomes it is not shown, by way of batch files.

    python benchmarks/reviews.py export DATA WORK      # writes WORK/requests.jsonl
    python benchmarks/reviews.py score DATA WORK OUTPUT_OF_THE_BATCH

DATA holds tau2, workbench, intercode and who_and_when as NAME.jsonl.gz. The tasks of the runs in
its reviews.jsonl shaped the prompt and the step scores, and are left out.
"""

import argparse
import json
import random
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np

from riskwake.formats.files import read_recordings
from riskwake.formats.run_file import encode_run
from riskwake.learn.figures import Evaluation
from riskwake.learn.metrics import auroc, auroc_interval
from riskwake.locate import conformal
from riskwake.locate.methods import Method
from riskwake.model.recording import Recording
from riskwake.model.review import Review
from riskwake.model.run import Run
from riskwake.model.suspects import DEFAULT_ALPHA
from riskwake.review.chat import prompt_tokens, tokens_in
from riskwake.review.step_scores import step_scores
from unseen import riskwake

SIZES = {"tau2": 50, "workbench": 50, "intercode": 50, "who_and_when": 60}
SEED, LONG = 0, 30
ASKED = {"reason", "failure", "kind", "suspects", "advice"}


def corpus(data: Path, name: str) -> list[Recording]:
    return list(read_recordings(data / f"{name}.jsonl.gz"))


def chosen(data: Path) -> dict[str, list[Recording]]:
    """At random whatever their outcome, from as many tasks as there are."""
    used = {json.loads(line)["run_id"] for line in (data / "reviews.jsonl").open()}
    found = {}
    for name, size in SIZES.items():
        recordings = corpus(data, name)
        spent = {each.task_key for each in recordings if each.run.id in used}
        fresh = [each for each in recordings if each.task_key not in spent]
        random.Random(f"{SEED} {name}").shuffle(fresh)
        by_task = defaultdict(list)
        for each in fresh:
            by_task[each.task_key].append(each)
        turns = [(turn, each) for runs in by_task.values() for turn, each in enumerate(runs)]
        found[name] = [each for _, each in sorted(turns, key=lambda pair: pair[0])[:size]]
    return found


def aliases(runs: dict[str, list[Recording]]) -> dict[str, Recording]:
    """A run's own id can name its benchmark and its model."""
    shuffled = [each for some in runs.values() for each in some]
    random.Random(SEED).shuffle(shuffled)
    return {f"run-{number:03}": each for number, each in enumerate(shuffled)}


def write(path: Path, recordings: Sequence[Recording]) -> Path:
    path.write_text("".join(encode_run(each) + "\n" for each in recordings))
    return path


def export(data: Path, work: Path) -> None:
    work.mkdir(parents=True, exist_ok=True)
    blind = [
        Recording(Run(id=alias, task=each.run.task), each.steps)
        for alias, each in aliases(chosen(data)).items()
    ]
    riskwake("review", write(work / "blind.jsonl", blind), "--requests", work / "requests.jsonl")


def score(data: Path, work: Path, replies: Path) -> None:
    runs, done = chosen(data), work / "reviewed.jsonl"
    riskwake("review", work / "blind.jsonl", "--replies", replies, "--out", done)
    alias = {each.run.id: name for name, each in aliases(runs).items()}
    reviews = {each.run.id: each.review for each in read_recordings(done)}
    requests = map(json.loads, (work / "requests.jsonl").read_text().splitlines())
    sent = {line["custom_id"]: line["body"]["messages"] for line in requests}
    for name, some in runs.items():
        reviewed = [replace(each, review=reviews[alias[each.run.id]]) for each in some]
        asked = [sent[alias[each.run.id]] for each in some]
        tokens = list(map(prompt_tokens, asked))
        said = [each.review.model_dump_json(include=ASKED) for each in reviewed if each.review]
        cut = sum("characters cut" in messages[1]["content"] for messages in asked)
        print(
            f"{name}: {len(said)} of {len(some)} reviewed, of {len({e.task_key for e in some})} "
            f"tasks; about {fmean(tokens):,.0f} tokens a request, at most {max(tokens):,}, and "
            f"{fmean(map(tokens_in, said)):.0f} a reply; {cut} were cut"
        )
        with tempfile.TemporaryDirectory() as folder:
            options = "--method", "window", "--alpha", DEFAULT_ALPHA, "--json"
            found = riskwake("evaluate", write(Path(folder, "runs"), reviewed), *options)
            if name == "who_and_when":
                locating(Evaluation.model_validate_json(found), reviewed)
            else:
                detecting(Evaluation.model_validate_json(found), reviewed)
                teaching(corpus(data, name), reviewed, Path(folder))


def detecting(found: Evaluation, reviewed: Sequence[Recording]) -> None:
    for name in ("reviewer", "step count"):
        figures = found.estimators[name]
        low, high = figures.interval or (0, 1)
        print(
            f"  {name}: AUROC {figures.auroc:.3f} ({low:.2f}–{high:.2f}), "
            f"within system {figures.auroc_within_system or 0:.3f}"
        )
    for success, kind in ((False, "failures"), (True, "good runs")):
        said = [each.review.failed for each in reviewed if each.review and each.success is success]
        print(f"  at its threshold it fails {sum(said)} of {len(said)} {kind}")


def teaching(everything: Sequence[Recording], reviewed: Sequence[Recording], folder: Path) -> None:
    """Each profile is fitted on the reviewed runs alone, and measured on all other tasks."""
    tasks = {each.task_key for each in reviewed}
    others = [each for each in everything if each.task_key not in tasks]
    unseen, failed = write(folder / "unseen", others), np.array([not e.success for e in others])

    def show(name: str, risks: Sequence[float]) -> None:
        scores, keys = np.array(risks, float), [each.task_key for each in others]
        low, high = auroc_interval(failed, scores, keys, SEED) or (0, 1)
        print(f"    {name}: AUROC {auroc(failed, scores):.3f} ({low:.2f}–{high:.2f})")

    print(f"  on {len(others)} runs of other tasks:")
    show("step count", [len(each.steps) for each in others])
    unlabelled = [replace(e, run=e.run.replace(outcome=None), labels=()) for e in reviewed]
    for name, recordings in {
        "no labels": [replace(each, review=None) for each in unlabelled],
        "reviews": unlabelled,
        "true outcomes": [replace(each, labels=(), review=None) for each in reviewed],
    }.items():
        riskwake("fit", write(folder / "seen", recordings), "--out", folder / name)
        lines = riskwake("score", unseen, "--profile", folder / name, "--json").splitlines()
        show(f"a profile fitted on {name}", [json.loads(line)["risk"] for line in lines])


def locating(found: Evaluation, reviewed: Sequence[Recording]) -> None:
    for row in found.sets:
        if row.method == "window":
            print(
                f"  evaluate, {row.scorer}: coverage {row.coverage:.3f}, "
                f"ruled out {row.ruled_out:.3f}, top step right {row.top1:.3f}"
            )
    answered = [(each, each.review) for each in reviewed if each.review]
    for name, reviews in {
        "reviewer": answered,
        "earlier is likelier": [(each, review.replace(suspects=())) for each, review in answered],
    }.items():
        rows = leaving_one_out(reviews)
        for longer_than in (0, LONG):
            some = rows[rows[:, 0] > longer_than]
            print(
                f"  {name}, leaving one out, the {len(some)} runs of over {longer_than} steps: "
                f"coverage {with_interval(some[:, 1])}, ruled out {with_interval(some[:, 2])}, "
                f"top step right {with_interval(some[:, 3])}"
            )


def leaving_one_out(answered: Sequence[tuple[Recording, Review]]) -> np.ndarray:
    """Each run's length, whether its set held the error, its share ruled out, and a top hit."""
    method, cases = Method(), []
    for each, review in answered:
        scores, decisive = step_scores(review, len(each.steps)), each.decisive("person")
        assert decisive is not None
        cases.append((method(scores, 0), decisive, scores.argmax() == decisive))
    limits = [(float(scores[decisive]), 0.0) for scores, decisive, _ in cases]
    rows = []
    for index, (scores, decisive, hit) in enumerate(cases):
        limit = conformal.threshold(limits[:index] + limits[index + 1 :], DEFAULT_ALPHA)
        kept = conformal.prediction_set(scores, 0, limit or (np.inf, 0))
        rows.append((len(scores), decisive in kept, 1 - len(kept) / len(scores), hit))
    return np.array(rows, float)


def with_interval(values: np.ndarray) -> str:
    """The mean, and its 95% interval by the bootstrap. The sets' threshold stays as it is."""
    means = np.random.default_rng(SEED).choice(values, (2000, len(values))).mean(1)
    low, high = np.quantile(means, [0.025, 0.975])
    return f"{values.mean():.3f} ({low:.2f}–{high:.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["export", "score"])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("replies", type=Path, nargs="?")
    arguments = parser.parse_args()
    if arguments.action == "export":
        export(arguments.data, arguments.work)
    elif arguments.replies:
        score(arguments.data, arguments.work, arguments.replies)
    else:
        parser.error("score needs the batch's output")


if __name__ == "__main__":
    main()
