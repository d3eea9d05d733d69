"""Records the team's runs as a run file, with labels computed from the true answers.

Tasks that the file already holds are skipped, so an interrupted recording can be resumed.
"""

import argparse
import json
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel
from rich.progress import track

import riskwake
from arithmetic.model import add_model_options, load_model
from arithmetic.task import describe, make_task, true_answers
from arithmetic.team import build_team

FIRST_SEED = 1000  # the demo's tasks lie far above, so its profile has not seen them


def record_one(seed: int, model: BaseChatModel) -> dict[str, Any]:
    task = make_task(seed)
    app = riskwake.watch(build_team(task, model), app="arithmetic", signals=["logprobs"])
    with riskwake.capture() as reports:
        answers = app.invoke({"task": describe(task)})["answers"]
    (report,), truth = reports, true_answers(task)
    steps = [
        {
            "agent": step.agent,
            "input": step.input,
            "content": step.content,
            "parents": scores.parents,
            "correct": answers[step.agent] == truth[step.agent],
            **(step.signals.model_dump(exclude_none=True) if step.signals else {}),
        }
        for step, scores in zip(report.messages, report.steps, strict=True)
    ]
    success = steps[-1]["correct"]
    return {
        "run_id": f"arithmetic-{seed}",
        "task": report.run.task,
        "success": success,
        "decisive_step": None if success else [step["correct"] for step in steps].index(False),
        "label_origin": "computed",
        "steps": steps,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--runs", type=int, default=400)
    add_model_options(parser)
    options = parser.parse_args()

    lines = options.out.read_text().splitlines() if options.out.exists() else []
    done = {json.loads(line)["run_id"] for line in lines}
    seeds = [
        s for s in range(FIRST_SEED, FIRST_SEED + options.runs) if f"arithmetic-{s}" not in done
    ]
    if not seeds:
        return
    model = load_model(options)
    with ThreadPoolExecutor(48) as pool, options.out.open("a") as out:
        runs = as_completed([pool.submit(record_one, seed, model) for seed in seeds])
        for run in track(runs, "Recording", total=len(seeds)):
            print(json.dumps(run.result()), file=out, flush=True)


if __name__ == "__main__":
    main()
