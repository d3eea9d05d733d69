"""No fault of riskwake's, or of a hook's, reaches the app."""

import logging
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest
from graphs import Scripted, chain, decisions, faulty, recovering, run
from prometheus_client import REGISTRY

import riskwake
import riskwake.testing

pytestmark = pytest.mark.faults_expected

READS_THE_STORE = True


def broken(*arguments):
    raise RuntimeError("a bug")


def faults(component):
    return REGISTRY.get_sample_value("riskwake_faults_total", {"component": component}) or 0


@pytest.mark.parametrize(
    ("component", "watching"),
    [
        ("hooks", {"hooks": [broken]}),
        ("redact", {"redact": broken}),
        ("store", {"store": "a-file/runs.db"}),
    ],
)
def test_a_fault_is_counted_and_the_run_is_repaired_all_the_same(node, component, watching):
    Path("a-file").touch()
    before = faults(component)
    replies = iter(["wrong", "right"])  # a reason that `redact` fails on is not sent
    model = Scripted(script=lambda prompt: next(replies))
    result, _ = run(recovering(chain(node("a", model)), watching=watching))
    assert riskwake.flush() == (component != "store")
    assert (result["log"], faults(component) > before) == (["a:right"], True)


@pytest.mark.parametrize("pragma", ["query_only = ON", "max_page_count = 1"])
def test_a_read_only_store_or_a_full_disk(node, monkeypatch, pragma):
    """SQLite's own switches give the real errors, which file modes would not for root."""
    app = riskwake.watch(chain(node("a")))
    run(app)
    riskwake.flush()
    Path("runs.db").write_bytes(b"")
    with (
        closing(sqlite3.connect(".riskwake/runs.db")) as source,
        closing(sqlite3.connect("runs.db")) as copy,
    ):
        source.backup(copy)

    def connect(*args, real=sqlite3.connect, **kwargs):
        connection = real(*args, **kwargs)
        connection.execute(f"PRAGMA {pragma}")
        return connection

    monkeypatch.setattr(sqlite3.dbapi2, "connect", connect)
    app, input = (
        recovering(chain(node("a", faulty())), watching={"store": "runs.db"}),
        {"extra": "x" * 99_999},
    )
    with pytest.raises(riskwake.RiskwakeError, match=r"readonly|full"), riskwake.testing.strict():
        result, _ = run(app, input)
    assert result["log"] == ["a:right"]


def test_a_fault_is_logged_once(node, caplog):
    class Novel(Exception):
        pass

    def hook(event):
        raise Novel

    run(riskwake.watch(chain(node("a"), node("b")), hooks=[hook]))
    riskwake.flush()
    assert len([record for record in caplog.records if record.levelno == logging.ERROR]) == 1


def test_a_hook_that_hangs_stalls_neither_the_app_nor_the_store(node, cli):
    release = threading.Event()
    try:
        run(riskwake.watch(chain(node("a")), hooks=[lambda event: release.wait()]))
        assert not riskwake.flush(timeout=2)
        assert len(cli("runs", "--json").lines) == 1
    finally:
        release.set()


def test_a_check_that_raises_leaves_the_outcome_unknown(node):
    result, report = run(recovering(chain(node("a", faulty())), broken))
    assert (result["log"], report.outcome, node.ran) == (["a:wrong"], None, {"a": 1})


def test_a_re_run_that_cannot_be_checked_does_not_stand(node):
    def check(input, output):
        return False if "wrong" in str(output) else broken()

    def reason(report, plan):
        return plan.replace(correction="the total is wrong")

    result, report = run(recovering(chain(node("a", faulty())), check, policy=reason))
    assert (result["log"], report.recovered, node.ran) == (["a:wrong"], False, {"a": 2})


@pytest.mark.parametrize("policy", [broken, lambda r, p: True, lambda r, p: p.replace(steps=[7])])
def test_a_broken_policy_declines(node, policy):
    result, report = run(recovering(chain(node("a", faulty())), policy=policy))
    assert (result["log"], decisions(report)) == (["a:wrong"], ["declined"])


def test_a_fault_while_observing_rules_out_a_rollback(node):
    class Unprintable:
        __repr__ = broken

    def odd(state):
        return {"extra": Unprintable()}

    app = recovering(chain(odd, node("b", faulty())), lambda input, output: False)
    result, report = run(app)
    assert (result["log"], decisions(report)) == (["b:wrong"], ["blocked"])


SCRIPT = """
import sys
import riskwake
riskwake.watch
assert not {"langgraph", "torch", "sqlalchemy", "fastapi", "sklearn"} & set(sys.modules)
from langgraph.func import entrypoint
riskwake.watch(entrypoint()(lambda input: "done")).invoke("go")
"""


def test_importing_loads_no_framework_and_exiting_flushes(cli):
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
    assert [run["status"] for run in cli("runs", "--json").lines] == ["ended"]
