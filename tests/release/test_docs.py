"""The code in the docs runs, and their links lead somewhere."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main
from doc_pages import DEFAULT_SERVER, PAGES, ROOT, blocks, run_python
from made_up_runs import chain, many, without
from services import eventually
from traffic import serving, team_run

import riskwake
from riskwake.cli import app
from riskwake.store.location import store_url

TUTORIAL = ROOT / "docs/tutorial.md"
FEW_TREES = ["--trees", "5"]


def pages_with(found):
    pages = [page for page in PAGES if found(page)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


def commands_in(text):
    lines = text.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("riskwake ")]


def commands(page):
    return commands_in("\n".join(blocks(page, "sh", "console")))


@pytest.fixture
def parse(monkeypatch):
    monkeypatch.setenv("RISKWAKE_BROKER", "redis://valkey:6379")  # as the docs export it
    commands = typer.main.get_command(app).commands
    return lambda name, *arguments: commands[name].make_context(name, list(arguments))


@pages_with(lambda page: blocks(page, "python") and page != TUTORIAL)
def test_the_python_runs(page):
    if DEFAULT_SERVER not in "".join(blocks(page, "python")):
        reports = run_python(page)
        assert all(report.status == "ended" for report in reports)
        return
    with serving() as server:
        reports = run_python(page, server.url)
        assert riskwake.flush()
        assert server.run(reports[-1].run_id)["steps"]


def test_the_plain_python_page_first_observes_and_then_repairs():
    reports = run_python(ROOT / "docs/plain-python.md")
    assert [report.recovered for report in reports] == [False, True]


def test_the_tutorial_prints_what_it_shows(cli, capsys):
    *first_time, after_labelling = (block.strip() for block in blocks(TUTORIAL, "text"))
    run_python(TUTORIAL)
    assert capsys.readouterr().out.strip() == "\n".join(first_time)
    [cause] = cli("causes", "--app", "support", "--by", "kind", "--json").lines
    assert cause["key"] == "broke_rule"
    with serving(store=store_url()) as server:
        store = server.service.store
        while run_id := store.labels.queue("support")[0]:
            label = {"step_id": store.load(run_id).attempt(0)[3][0].id, "says": "decisive"}
            server.post(f"/api/v1/runs/{run_id}/labels", json=label).raise_for_status()
    assert cli("fit", "--app", "support", "--activate").code == 0
    eventually(lambda: run_python(TUTORIAL)[-1].run.profile_id)
    assert capsys.readouterr().out.strip().endswith(after_labelling)


@pytest.fixture
def placeholders(cli, run_file):
    """Makes the files and the store that the docs name, and gives values for their other words."""
    from riskwake.formats.otlp import protobuf

    runs = without(many(chain, 40), "correct")  # step labels would start the slow IE-Prop
    for name in ("labelled.jsonl", "new.jsonl", "failed.jsonl", "traces.jsonl"):
        run_file(*runs, name=name)
    scores = (f"{run['run_id']},{run['success']:d}\n" for run in runs)
    Path("scores.csv").write_text("run_id,correctness\n" + "".join(scores))
    Path("spans.jsonl").write_bytes(protobuf.encode(team_run().spans))
    chat = [{"role": "user", "content": "6 × 7?"}, {"role": "assistant", "content": "48"}]
    run_file([{"task_id": 1, "trial": 0, "reward": 0, "traj": chat}], name="results.json")

    agents = riskwake.watch(riskwake.Agents(), app="support")
    for number, recorded in enumerate(runs):
        with agents.open(f"task {number}") as run:
            for step in recorded["steps"]:
                run.step(step["agent"], step["content"], logprobs=[step["mean_logprob"]])
            run.outcome(recorded["success"])
    riskwake.flush()
    return {"RUN": run.id, "chats/*.json": run_file(chat, name="chat.json")}


@pages_with(commands)
def test_the_commands_run(page, cli, parse, placeholders):
    for command in commands(page):
        # These need a port, a broker or a model. Their own tests run them.
        if command[0] in ("serve", "dead-letters") or "--judge-url" in command:
            parse(*command)
            continue
        if "--add" in command:
            cli("fit", "labelled.jsonl", "--out", "profile/", *FEW_TREES)
        if command[0] in ("fit", "evaluate") and "--profile" not in command:
            command += FEW_TREES
        result = cli(*(placeholders.get(word, word) for word in command))
        assert result.code == 0, (command, result.err)
        if fitted := re.search(r"\b[0-9a-f]{16}\b", result.out):
            placeholders["3f9a"] = fitted[0][:4]


def test_the_examples_in_the_help_are_understood(parse):
    for name, command in typer.main.get_command(app).commands.items():
        examples = [words for words in commands_in(command.epilog) if words[0] == name]
        assert examples, name
        for words in examples:
            operators = [at for at, word in enumerate(words) if word in ("|", ">")]
            parse(*words[: min(operators, default=None)])


def test_the_sample_run_file_is_read(cli, run_file):
    sample = json.loads(blocks(ROOT / "docs/formats.md", "json")[0])
    (scored,) = cli("score", run_file(sample), "--json").lines
    assert len(scored["steps"]) == len(sample["steps"])


def test_the_example_adapter_is_found_by_its_entry_point_and_conforms(tmp_path):
    metadata = tmp_path / "chain-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: chain\nVersion: 1\n")
    registration = "[riskwake.adapters]\nchain_adapter = chain_adapter:adapter\n"
    (metadata / "entry_points.txt").write_text(registration)
    [test] = (b for b in blocks(ROOT / "docs/adapters.md", "python") if "Conformance" in b)
    (tmp_path / "test_chain.py").write_text(test)
    folders = [tmp_path, ROOT / "examples", *filter(None, sys.path)]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "test_chain.py"],
        env=os.environ
        | {"PYTHONPATH": os.pathsep.join(map(str, folders)), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout


def test_links_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken, "\n".join(broken)
