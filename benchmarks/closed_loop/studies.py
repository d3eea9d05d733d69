"""The four experiments. Each has tasks of its own, which the profile was not fitted on."""

import subprocess
import sys
import threading
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import riskwake
from closed_loop.tables import Trial, compare, mean_with_interval, print_table
from closed_loop.trials import ARMS, Bench, each, failures, passed, wrong_steps

STYLE_TASKS, MAIN_TASKS, LABEL_TASKS = 5_000, 30_000, 20_000


def _trial(report: riskwake.Report, covered: bool, attempts: int) -> Trial:
    reruns = report.attempts[1 : attempts + 1]
    return Trial(
        repaired=any(attempt.outcome and attempt.outcome.success for attempt in reruns),
        steps=sum(attempt.steps_run for attempt in reruns),
        tokens=sum(attempt.tokens for attempt in reruns),
        covered=covered,
    )


def _recover(bench: Bench, arm: str, seed: int, **recovery: Any) -> tuple[riskwake.Report, bool]:
    """The report, and whether the first rollback discarded the first wrong step."""
    culprits = []

    def where(seed: int, report: riskwake.Report, plan: riskwake.Plan) -> Iterable[int]:
        culprits.append(wrong_steps(seed, report)[0])
        return ARMS[arm](seed, report, plan)

    report = bench.run(seed, where, recovery)
    rollback = report.attempts[0].rollback
    assert rollback is not None
    return report, culprits[0] in rollback.redo


def styles(bench: Bench, count: int) -> None:
    firsts = bench.until_failures(STYLE_TASKS, count)

    def attempt(style: str, seed: int) -> Trial:
        return _trial(
            *_recover(bench, "the first wrong step", seed, max_attempts=1, correction=style), 1
        )

    seeds = failures(firsts)
    arms = {style: each(partial(attempt, style), seeds) for style in ("none", "reason", "quote")}
    compare("Correction styles, from the true step", arms)


def arms(bench: Bench, count: int, style: str) -> None:
    firsts = bench.until_failures(MAIN_TASKS, count)
    seeds = failures(firsts)

    def attempts(seed: int) -> dict[str, tuple[Trial, ...]]:
        budget, trials = riskwake.Budget(tokens=2 * firsts[seed].attempts[0].tokens), {}
        for arm in ARMS:
            many = _recover(bench, arm, seed, max_attempts=50, budget=budget, correction=style)
            trials[arm] = tuple(_trial(*many, attempts) for attempts in (1, 2, 50))
        return trials

    results = each(attempts, seeds)
    print(f"\n{len(seeds)} of {len(firsts)} runs failed. Correction: {style}.")
    titles = (
        "One attempt",
        "Two attempts",
        "Any number of attempts, within twice the first execution's tokens",
    )
    for index, title in enumerate(titles):
        compare(title, {arm: [trials[arm][index] for trials in results] for arm in ARMS})


def guided(bench: Bench, count: int) -> None:
    firsts = bench.until_failures(MAIN_TASKS, count)
    reports = each(partial(bench.run, candidates=riskwake.Candidates()), list(firsts))
    pairs = list(zip(firsts.values(), reports, strict=True))
    changes = [passed(after) - passed(before) for before, after in pairs]
    extra = sum(after.attempts[0].tokens - before.attempts[0].tokens for before, after in pairs)
    row = [
        f"{changes.count(1)} of {count}",
        f"{changes.count(-1)} of {len(pairs) - count}",
        mean_with_interval(changes, "+.2f"),
        f"{extra / sum(before.attempts[0].tokens for before, _ in pairs):+.0%}",
        f"{1000 * sum(changes) / max(extra, 1):.2f}",
    ]
    header = [
        "failed runs saved",
        "good runs broken",
        "success rate",
        "tokens",
        "net repairs per 1,000 tokens",
    ]
    print_table("Guided selection on every run, with no check and no rollback", header, [row])


def _replay_label(
    bench: Bench, seed: int, **watching: Any
) -> tuple[riskwake.Report, riskwake.Labelled | None]:
    labelled: list[riskwake.Labelled] = []
    arrived = threading.Event()

    def hook(event: riskwake.Event) -> None:
        if isinstance(event, riskwake.Labelled):
            labelled.append(event)
            arrived.set()

    recovery = {"dry_run": True, "replay": riskwake.Replay(share=1)}
    report = bench.run(seed, None, recovery, hooks=[hook], **watching)
    if not passed(report):
        arrived.wait()
    return report, next(iter(labelled), None)


def labels(bench: Bench, count: int, folder: Path) -> None:
    """From outcomes alone to a guarantee, by the commands that a user would run."""
    store, runs, profile = (folder / name for name in ("runs.db", "runs.jsonl", "profile"))
    seen = list(bench.until_failures(LABEL_TASKS, count))
    unseen = failures(bench.until_failures(MAIN_TASKS, count))

    def label(seed: int) -> tuple[riskwake.Report, riskwake.Labelled | None]:
        where = store if seed in seen else bench.store
        return _replay_label(bench, seed, profile=None, store=where)

    labelled = each(label, [*unseen, *seen])
    riskwake.flush()
    command = [sys.executable, "-m", "riskwake"]
    with runs.open("w") as file:
        subprocess.run([*command, "export", "--store", str(store)], stdout=file, check=True)
    subprocess.run([*command, "fit", str(runs), "--out", str(profile)], check=True)

    rows = []
    for seed, (replayed, event) in zip(unseen, labelled, strict=False):
        report = bench.run(seed, profile=profile)
        assert report.suspects and event and event.run.replayed  # noqa: PT018
        # Parallel branches finish in any order, so the two reports are matched by agent.
        agent = next(step.agent for step in replayed.steps if step.id == event.label.step_id)
        label_at = [step.agent for step in report.steps].index(agent)
        true_step, found = wrong_steps(seed, report)[0], report.suspects.steps
        rows.append(
            {
                "the set holds the replay label (promised: 0.80)": label_at in found,
                "the set holds the true step": true_step in found,
                "steps ruled out (at random: 0.20)": 1 - len(found) / len(report.steps),
                "the replay label is the true step": label_at == true_step,
                "no replay repaired the run": not event.run.replayed.repaired,
                "a label's tokens, over the run's own": event.run.replayed.tokens
                / report.attempts[0].tokens,
            }
        )
    table = [[name, mean_with_interval([row[name] for row in rows])] for name in rows[0]]
    print_table(
        f"Replay labels: fitted on {count} failures, tried on {count} new ones", ["", "mean"], table
    )
