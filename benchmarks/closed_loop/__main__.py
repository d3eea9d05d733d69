"""The closed loop on a real model. Replies are kept in FOLDER, so it resumes where it stopped."""

import argparse
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from rich.console import Console

from arithmetic.__main__ import PROFILE
from arithmetic.model import add_model_options, load_model
from closed_loop import studies
from closed_loop.samples import Samples
from closed_loop.trials import Bench
from local_model import DEFAULT_MODEL

STUDIES = ("styles", "arms", "guided", "labels")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m closed_loop", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=STUDIES, default=STUDIES)
    parser.add_argument("--failures", type=int, default=72)
    parser.add_argument("--correction", default="none", help="as the `styles` study suggests")
    parser.add_argument("--profile", type=Path, help="fitted on your model's recorded runs")
    add_model_options(parser)
    options = parser.parse_args()

    options.folder.mkdir(parents=True, exist_ok=True)
    replies = options.folder / f"{re.sub(r'[^A-Za-z0-9.]+', '-', options.model)}.jsonl"
    model = load_model(options)
    profile = options.profile or (PROFILE if options.model == DEFAULT_MODEL else None)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Samples(replies, model), profile, Path(scratch, "all.db"))
        few = max(options.failures // 4, 1)
        run = {
            "styles": lambda: studies.styles(bench, few),
            "arms": lambda: studies.arms(bench, options.failures, options.correction),
            "guided": lambda: studies.guided(bench, options.failures),
            "labels": lambda: studies.labels(bench, few, Path(scratch)),
        }
        # Together, so that the model's batches stay full while one study waits for its last runs.
        with ThreadPoolExecutor(len(run)) as pool, Console(stderr=True).status("") as status:
            running = [pool.submit(run[study]) for study in options.only]
            while wait(running, timeout=1).not_done:
                status.update(f"{len(bench.samples):,} replies")
        for study in running:
            study.result()


if __name__ == "__main__":
    main()
