"""Writes `stored/VERSION`, once for each release: `PYTHONPATH=tests/support python THIS_FILE`.

It holds made-up runs, stored as users would store them, and what this release says of them.
"""

import gzip
import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import graphs
import made_up_runs
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt
from services import postgresql, program
from traffic import serving, team_run

import riskwake

STORED = Path(__file__).absolute().with_name("stored")


def command(*arguments):
    words = [sys.executable, "-m", "riskwake", *map(str, arguments)]
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout


def converse(name, *, wrong, amounts=(5, 5), **options):
    """The solver's answer is paid for. Only a correction makes a wrong one right."""
    said, amounts = [], iter(amounts)

    def solve(run, task):
        correction = run.correction("solver")
        errs = wrong and correction is None
        answer = run.step("solver", "48" if errs else "42 ✓", logprobs=[-3.0 if errs else -0.01])
        run.tool("pay", lambda amount: f"paid {amount} €", next(amounts))
        run.step("writer", "It is done.", parents=[answer], confidence=0.9, tokens=7)
        return not errs

    check = options.pop("check", lambda task, right: right or riskwake.Failed("6 × 7 is not 48"))
    agents = riskwake.watch(riskwake.Agents(), app="shop", check=check, **options)
    with riskwake.identify(run_id=name, task_id=f"task-{name}"), riskwake.capture() as reports:
        agents.run(solve, "What is 6 × 7?", save=said.copy, restore=said.extend)
    riskwake.flush()
    return reports[0]


def fill_the_store():
    with serving(store=f"sqlite:///{Path('runs.db').absolute()}") as server:
        for number in range(6):
            report = converse(f"failed-{number}", wrong=True)
            label = {"step_id": report.steps[0].id, "says": "decisive"}
            server.post(f"/api/v1/runs/{report.run_id}/labels", json=label).raise_for_status()
        converse("passed", wrong=False)
        server.export(team_run(), team_run(error="TimeoutError"))
    command("fit", "--app", "shop", "--activate")

    once = riskwake.Recovery(tools={"pay": "once"})
    converse("recovered", wrong=True, recover=once, profile="profile")
    converse("refused", wrong=True, recover=once, amounts=(5, 6, 6))
    converse("blocked", wrong=True, recover=riskwake.Recovery())
    converse("no-text", wrong=False, content=False)
    converse("overruled", wrong=False)
    riskwake.feedback("overruled", success=False, reason="the customer wrote again")

    def approve(state):
        interrupt("May I?")

    graph = graphs.chain(graphs.Nodes()("clerk"), approve, checkpointer=InMemorySaver())
    with riskwake.identify(run_id="paused"):
        riskwake.watch(graph, app="shop").invoke({"log": []}, graphs.THREAD)
    riskwake.flush()


def dump_from_postgresql():
    with postgresql() as url:
        command("move", "--to", url)
        dump = [program("pg_dump"), "--inserts", "--no-owner", url]
        lines = subprocess.run(dump, check=True, capture_output=True).stdout.splitlines(True)
    return b"".join(line for line in lines if not line.startswith(b"\\"))  # those are psql's


def write(folder):
    os.environ["RISKWAKE_STORE"] = "runs.db"
    rng = random.Random(0)
    makers = [made_up_runs.chain, made_up_runs.support]
    runs = [make(rng, f"{make.__name__}-{n}") for n in range(90) for make in makers]
    Path("fitted-on.jsonl").write_text("".join(json.dumps(run) + "\n" for run in runs))
    print(command("fit", "fitted-on.jsonl", "--out", "profile", "--trees", 5))
    fill_the_store()
    Path("unseen.jsonl").write_text(
        "".join(
            json.dumps(make(rng, f"{make.__name__}-{n}")) + "\n"
            for n in range(90, 93)
            for make in makers
        )
    )
    Path("runs.jsonl").write_text(command("export") + Path("unseen.jsonl").read_text())

    ids = [json.loads(line)["run_id"] for line in command("runs", "--json").splitlines()]
    questions = [
        "runs --json",
        "export",
        "profiles --app shop --json",
        *(f"show {run_id} --json" for run_id in ids),
        "score runs.jsonl --json",
        "score runs.jsonl --profile profile --json",
        "locate runs.jsonl --profile profile --json",
    ]
    answers = {q: list(map(json.loads, command(*q.split()).splitlines())) for q in questions}

    folder.mkdir(parents=True)  # a release's files are never written again
    shutil.copytree("profile", folder / "profile")
    shutil.copy("runs.jsonl", folder)
    with closing(sqlite3.connect("runs.db")) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    for name, data in {
        "runs.db": Path("runs.db").read_bytes(),
        "postgresql.sql": dump_from_postgresql(),
        "answers.json": json.dumps(answers).encode(),
    }.items():
        (folder / f"{name}.gz").write_bytes(gzip.compress(data, mtime=0))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write(STORED / version("riskwake"))
