"""What `fit`, then `score` and `locate`, give with their defaults on unseen tasks.

    python benchmarks/unseen.py RUN_FILE... [--repeats N]

Each repeat makes five new folds by task, and fits with a new seed. The defaults were chosen on two
thirds of the tasks, so the figures are also given for the other third alone, as `untouched`.
"""

import argparse
import io
import json
import tempfile
import time
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from riskwake import cli
from riskwake.formats.files import read_recordings
from riskwake.formats.run_file import encode_run
from riskwake.learn.metrics import auroc, auroc_within
from riskwake.learn.splits import FOLDS, folds_of
from riskwake.model.recording import Recording

Answers = dict[str, dict[str, Any]]


def riskwake(*arguments: object) -> str:
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        try:
            cli.main(list(map(str, arguments)))
        except SystemExit as end:
            if end.code:
                raise RuntimeError(err.getvalue()) from None
    return out.getvalue()


def answer(recordings: Sequence[Recording], repeat: int) -> tuple[Answers, Answers]:
    fold_of = folds_of((r.task_key for r in recordings), repeat, "benchmark")
    answers: dict[str, Answers] = {"score": {}, "locate": {}}
    with tempfile.TemporaryDirectory() as folder:
        seen, unseen, profile = (Path(folder, name) for name in ("seen", "unseen", "profile"))
        for fold in range(FOLDS):
            for path in (seen, unseen):
                own = (r for r in recordings if (fold_of[r.task_key] == fold) == (path is unseen))
                path.write_text("\n".join(map(encode_run, own)), "utf-8")
            riskwake("fit", seen, "--out", profile, "--seed", repeat * FOLDS + fold)
            for command, found in answers.items():
                lines = riskwake(command, unseen, "--profile", profile, "--json").splitlines()
                found |= {line["run_id"]: line for line in map(json.loads, lines)}
    return answers["score"], answers["locate"]


def figures(
    recordings: Sequence[Recording], scores: Answers, sets: Answers
) -> Iterator[tuple[str, float | None]]:
    judged = [r for r in recordings if r.success is not None]
    failed, lines = np.array([not r.success for r in judged]), [scores[r.run.id] for r in judged]
    if 0 < failed.sum() < len(failed):
        risks = np.array([line["risk"] for line in lines])
        early = np.array([line["steps"][:12][-1]["run_risk"] for line in lines])
        alarmed = np.array([line["alarm_step"] is not None for line in lines])
        yield "AUROC", auroc(failed, risks)
        yield "  within system", auroc_within(failed, risks, [r.run.system or "" for r in judged])
        yield "  from 12 steps", auroc(failed, early)
        yield "  of the step count", auroc(failed, np.array([len(r.steps) for r in judged]))
        yield "false alarms", alarmed[~failed].mean()
        yield "failures caught", alarmed[failed].mean()
    located = [
        (decisive, sets[r.run.id]["steps"], len(r.steps))
        for r in recordings
        if (decisive := r.decisive("person")) is not None and r.run.id in sets
    ]
    if located:
        yield "coverage", fmean(decisive in kept for decisive, kept, _ in located)
        yield "ruled out", fmean(1 - len(kept) / length for _, kept, length in located)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    for path in arguments.files:
        recordings, start = list(read_recordings(path)), time.process_time()
        untouched = [r for r in recordings if zlib.crc32(r.task_key.encode()) % 3 == 0]
        of_all: defaultdict[str, list[float]] = defaultdict(list)
        of_untouched: defaultdict[str, list[float]] = defaultdict(list)
        for repeat in range(arguments.repeats):
            answers = answer(recordings, repeat)
            for found, some in ((of_all, recordings), (of_untouched, untouched)):
                for name, value in figures(some, *answers):
                    found[name].append(value or 0.0)
        print(f"{path.name}: {arguments.repeats} repeats, {time.process_time() - start:.0f} s")
        for name, values in of_all.items():
            print(
                f"  {name:20} {fmean(values):.3f} ({min(values):.3f}–{max(values):.3f})"
                f"   untouched {fmean(of_untouched[name] or [np.nan]):.3f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
