"""What each release stored still opens, whole. Nothing under `stored/` is ever changed."""

import gzip
import json
import shutil
from pathlib import Path

import psycopg
import pytest
from services import new_database, postgresql_server  # noqa: F401
from traffic import serving

import riskwake

RELEASES = sorted(Path(__file__).with_name("stored").iterdir())


def unzipped(path):
    return gzip.decompress(path.read_bytes())


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def answers(request):
    """Puts a release's files in the working folder. Gives what it printed for each command."""
    shutil.copytree(request.param, ".", dirs_exist_ok=True)
    answers = json.loads(unzipped(Path("answers.json.gz")))
    if request.param.name == "0.1.0":  # its risk with no profile saturated, and was corrected
        del answers["score runs.jsonl --json"]
    return answers


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, answers, monkeypatch):
    if request.param == "sqlite":
        Path("runs.db").write_bytes(unzipped(Path("runs.db.gz")))
        url = f"sqlite:///{Path('runs.db').absolute()}"
    else:
        url = new_database(request.getfixturevalue("postgresql_server"))
        with psycopg.connect(url) as connection:
            connection.execute(unzipped(Path("postgresql.sql.gz")))
    monkeypatch.setenv("RISKWAKE_STORE", url)
    return url


def assert_holds(now, then, where):
    """A later release may add fields, and word its reasons for no guarantee in another way."""
    if isinstance(then, dict):
        for name, value in then.items():
            if name != "reason" or "guarantee" not in then:
                assert_holds(now[name], value, f"{where}.{name}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for index, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, f"{where}[{index}]")
    else:
        assert now == (pytest.approx(then, abs=1e-5) if isinstance(then, float) else then), where


def test_the_store_profile_and_run_file_say_what_they_said(answers, store, cli):
    for question, then in answers.items():
        assert_holds(cli(*question.split()).lines, then, question)


def test_the_store_is_served_and_takes_new_runs(answers, store):
    (active,) = answers["profiles --app shop --json"]
    with riskwake.watch(riskwake.Agents(), app="shop").open("One more.") as run:
        run.step("solver", "42")
    assert riskwake.flush()
    with serving(store=store) as server:
        assert server.run(run.id)["profile_id"] == active["profile_id"]
        for then in answers["runs --json"]:
            server.get(f"/runs/{then['run_id']}").raise_for_status()
