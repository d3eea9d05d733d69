import random
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from riskwake.engine.graph import assess
from riskwake.model.errors import InputError, StoreError
from riskwake.model.fit_report import FitReport
from riskwake.model.label import Label
from riskwake.model.profile import Profile, digest
from riskwake.model.run import Attempt, Outcome, Run
from riskwake.model.step import Step
from riskwake.risk.scorer import RiskModel
from riskwake.store import migrations, retention
from riskwake.store.catalogue import RunFilter
from riskwake.store.location import store_url
from riskwake.store.store import Store


@pytest.fixture
def store(any_store):
    with closing(Store(any_store)) as store:
        yield store


def put(store, run_id, content="text", started_ns=1, **fields):
    step = Step(id="s", order=0, agent="a", content=content)
    (assessment,) = assess(RiskModel(), None, [step])
    store.write([Run(id=run_id, started_ns=started_ns, **fields)], [(run_id, step, assessment)])
    return step, assessment


def test_a_run_reads_back_and_the_first_copy_of_a_step_stands(store):
    first, _ = put(store, "r", "nul \0 and 😀")
    _, rescored = put(store, "r", "second", status="ended")
    stored = store.load("r")
    assert (stored.run.status, stored.steps) == ("ended", ((first, rescored),))
    assert store.load("other") is None


def test_feedback_overrules_the_check_even_when_it_comes_first(store):
    store.give_feedback("r", Outcome(success=False, source="feedback"))
    put(store, "r", outcome=Outcome(success=True, source="check"))
    assert store.load("r").run.outcome.success is False
    assert [run.id for run in store.runs(success=False)] == ["r"]
    assert store.runs(success=True) == []


def test_pruning_takes_the_oldest_and_spares_the_labelled(store):
    for n in range(100):
        put(store, f"r{n}", random.Random(n).randbytes(10_000).hex(), n + 1, status="ended")
    store.write(labelled=[("r0", Label(step_id="s", says="decisive"))])
    deleted = store.prune(2**20)
    assert 40 <= deleted <= 80
    assert [run.id for run in store.runs()] == [f"r{n}" for n in [*range(99, deleted, -1), 0]]


def test_a_paused_run_is_abandoned_once_its_conversation_goes_on_without_it(store):
    put(store, "waits", conversation_id="c", status="paused", ended_ns=5)
    put(store, "inside it", conversation_id="c", started_ns=3, status="ended")
    put(store, "of another app", conversation_id="c", app="bank", started_ns=6, status="ended")
    put(store, "elsewhere", conversation_id="d", started_ns=6, status="ended")
    assert [run.id for run in store.runs(paused_in="c")] == ["waits"]
    later = Run(id="next", conversation_id="c", started_ns=6, status="ended")
    store.write([later, store.load("waits").run])
    (abandoned,) = store.catalogue.page(RunFilter(outcome="abandoned")).runs
    assert (abandoned.id, abandoned.status, store.runs(paused_in="c")) == ("waits", "abandoned", [])


def test_a_run_whose_process_died_is_abandoned_after_a_day(store, monkeypatch):
    put(store, "died")
    put(store, "resumed", pause_mark="m")
    put(store, "waits", status="paused")
    store.tidy()
    assert store.load("died").run.status == "running"
    monkeypatch.setattr(retention, "RUNNING_SECONDS", 0)
    store.tidy()
    statuses = {run.id: run.status for run in store.runs()}
    assert statuses == {"died": "abandoned", "resumed": "abandoned", "waits": "paused"}


def test_profiles_are_activated_and_restored_as_a_stack(store):
    first, second = (Profile(weights={"w": bytes([n, 0, 255])}).sealed() for n in (1, 2))
    for profile in (first, second, second):
        store.profiles.offer("shop", profile, FitReport(profile_id=profile.id))
        store.profiles.activate("shop", profile.id)
    assert store.profiles.active() == {"shop": second.id}
    assert store.profiles.load(first.id) == first
    assert [store.profiles.restore("shop") for _ in range(2)] == [first.id, None]
    with pytest.raises(InputError, match="no active profile"):
        store.profiles.restore("shop")
    with pytest.raises(InputError, match="'bank' has no profile"):
        store.profiles.activate("bank", first.id)


def test_a_profile_from_before_a_field_was_added_keeps_its_id(store):
    older = {"risk": {"signal": "msp"}}
    profile = Profile.model_validate({**older, "id": digest(older, {})})
    store.profiles.save(profile)
    assert store.profiles.load(profile.id) == profile


def test_the_catalogue_lists_each_app_and_agent_once(store):
    for n in range(6):
        put(store, f"r{n}", app="cab"[n % 3])
    assert (store.catalogue.apps(), store.catalogue.agents()) == (["a", "b", "c"], ["a"])


def test_the_queue_holds_failed_runs_without_a_persons_label_in_no_order_of_theirs(store):
    failed = {"status": "ended", "risk": 0.5, "outcome": Outcome(success=False, source="check")}
    for n in range(20):
        put(store, f"r{n:02}", started_ns=n + 1, **failed)
    put(store, "passed", **failed | {"outcome": Outcome(success=True, source="check")})
    cut_short = Attempt(outcome=Outcome(success=False, source="alarm", reason="risky"))
    put(store, "stopped", attempts=(cut_short,), **failed)
    store.labels.add("r00", Label(step_id="s", says="decisive", origin="model"))
    drawn = []
    while run_id := store.labels.queue("default")[0]:
        drawn.append(run_id)
        store.labels.add(run_id, Label(step_id="s", says="decisive"))
    assert sorted(drawn) == [f"r{n:02}" for n in range(20)] != drawn != sorted(drawn)[::-1]
    oldest, labels = store.labels.labelled("default", 20)[-1]
    assert (oldest.id, [label.origin for label in labels]) == ("r00", ["model", "person"])


def test_the_default_store_is_private_and_ignored_by_git():
    Store(store_url()).close()
    assert Path(".riskwake/runs.db").stat().st_mode & 0o077 == 0
    assert Path(".riskwake/.gitignore").read_text() == "*\n"


WRITER = """
import sys
from riskwake.model.run import Run
from riskwake.store.store import Store
store = Store(sys.argv[2])
for n in range(20):
    store.write([Run(id=f"{sys.argv[1]}-{n}")])
"""


def test_several_processes_create_and_write_one_store(any_store):
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER, str(n), any_store]) for n in range(3)
    ]
    assert [writer.wait() for writer in writers] == [0] * 3
    with closing(Store(any_store)) as store:
        assert len(store.runs()) == 60


def test_a_migration_keeps_the_data_and_a_failed_one_changes_nothing(store, any_store, monkeypatch):
    put(store, "r")
    present, adding = migrations.MIGRATIONS, "ALTER TABLE runs ADD COLUMN note TEXT"
    monkeypatch.setattr(migrations, "MIGRATIONS", (*present, (adding, "NONSENSE")))
    with pytest.raises(StoreError, match="NONSENSE"):
        Store(any_store)
    monkeypatch.setattr(migrations, "MIGRATIONS", (*present, (adding,)))
    with closing(Store(any_store)) as migrated:
        assert migrated.load("r") == store.load("r")

    monkeypatch.setattr(migrations, "MIGRATIONS", present)
    with pytest.raises(StoreError, match="newer than this riskwake"):
        Store(any_store)


def test_a_file_that_is_no_store_is_named_and_left_alone(cli):
    Path("notes.db").write_text("my notes, at some length " * 20)
    result = cli("runs", "--store", "notes.db")
    assert (result.code, "notes.db" in result.err) == (1, True)
    assert Path("notes.db").read_text().startswith("my notes")


@pytest.mark.parametrize("table", ["steps", "checkpoints"])
def test_another_programs_database_gains_no_tables(cli, table):
    with closing(sqlite3.connect("theirs.db")) as theirs:
        theirs.execute(f"CREATE TABLE {table} (theirs)")
        assert cli("runs", "--store", "theirs.db").code == 1
        assert theirs.execute("SELECT name FROM sqlite_master").fetchall() == [(table,)]
