import functools
import gc
import json
import os
from dataclasses import dataclass

import pytest
import typer.main
from blocking import no_blocking_calls  # noqa: F401
from hypothesis import settings

from riskwake.cli import main
from riskwake.util import faults
from riskwake.util.background import flush_workers

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Importing the frameworks makes millions of objects, which no collection need walk."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own folder, and so its own default store."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("riskwake.recover.recoverer._FIRST_WAIT_SECONDS", 0.001)
    faults.withholding.clear()
    flush_workers(0)  # so that an earlier test's losses are not reported in this one
    for name in [name for name in os.environ if name.startswith(("RISKWAKE_", "OTEL_"))]:
        monkeypatch.delenv(name)


@dataclass
class CommandResult:
    code: int
    out: str
    err: str

    @property
    def lines(self):
        assert self.code == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]


# Building the parser takes longer than most commands.
get_command = functools.cache(typer.main.get_command)


@pytest.fixture
def cli(capsys, monkeypatch):
    monkeypatch.setattr(typer.main, "get_command", get_command)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_:
            main([str(argument) for argument in arguments])
        return CommandResult(exit_.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def run_file(tmp_path):
    def write(*runs, name="runs.jsonl"):
        path = tmp_path / name
        path.write_text("".join(json.dumps(run) + "\n" for run in runs))
        return path

    return write


@pytest.fixture
def score(cli, run_file):
    """The `score --json` line of one run made of the given steps."""

    def run(*steps):
        filled = [{"agent": "a", "content": "text", **step} for step in steps]
        return cli("score", run_file({"run_id": "r", "steps": filled}), "--json").lines[0]

    return run
