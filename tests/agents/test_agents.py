"""Agents written without a framework. test_conformance.py has the rollbacks that all share."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from alarms import alarming
from hypothesis import given
from hypothesis import strategies as st
from one_store import one_store  # noqa: F401
from strictness import no_faults  # noqa: F401

import riskwake
from riskwake.adapter import Snapshot
from riskwake.testing import fail_first, roll_back_to


@pytest.fixture(autouse=True)
def reports():
    with riskwake.capture() as reports:
        yield reports


def watched(**options):
    return riskwake.watch(riskwake.Agents(), **options)


class Notes(list):
    @property
    def callbacks(self):
        return {"save": self.copy, "restore": lambda saved: self.__setitem__(slice(None), saved)}


def test_a_block_records_steps_reads_risk_and_reports_the_outcome(reports, cli):
    with watched(app="own").open("Add it up.") as run:
        assert run.risk == 0
        left = run.step("left", "12", logprobs=np.array([-2.0, -3.0]), parents=[])
        right = run.step("right", {"sum": 7}, confidence=0.99, parents=[], tokens=4)
        total = run.step(
            "adder", "19", logprobs=[{"token": "19", "logprob": 0}], parents=[left, right]
        )
        assert right.risk < 0.1 < total.risk
        assert run.risk == total.run_risk
        assert run.steps == (left, right, total)
        run.outcome(riskwake.Failed("it is 20"))

    (report,) = reports
    assert (report.run_id, report.steps[2].parents, report.suspects.top) == (run.id, (0, 1), 0)
    assert (report.outcome.reason, report.messages[1].content) == ("it is 20", '{"sum": 7}')
    riskwake.flush()
    assert "adder" in cli("show", run.id).out


def test_a_blocks_exception_fails_the_run_and_goes_on_its_way(reports, caplog):
    error = KeyError("total")
    agents = watched(app="a block", recover=riskwake.Recovery())
    with pytest.raises(KeyError) as raised, agents.open():
        raise error
    assert (raised.value, reports[0].outcome.source) == (error, "exception")
    assert "use Agents.run" in caplog.text


def test_a_cancelled_block_closes_its_run(reports):
    async def wait():
        with watched().open():
            await asyncio.Event().wait()

    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(wait(), 0.01))
    assert reports[0].status == "abandoned"


def test_threads_share_a_run():
    with watched().open() as run, ThreadPoolExecutor(4) as pool:
        steps = list(pool.map(lambda n: run.step(f"agent {n}", "text", parents=[]), range(40)))
    assert [step.agent for step in steps] == [f"agent {n}" for n in range(40)]


@pytest.mark.parametrize(
    ("misuse", "complaint"),
    [
        (lambda run: run.step("", "text"), "agent must be"),
        (lambda run: run.step("a", "text", parents=["b"]), "parents must be"),
        (lambda run: run.step("a", "text", parents=run.user("hello")), "parents must be"),
        (lambda run: run.step("a", "text", confidence=80), "from 0 to 1"),
        (lambda run: run.step("a", "text", logprobs=["likely"]), "logprobs must be"),
        (lambda run: run.step("a", "text", tokens=-1), "count"),
        (lambda run: run.tool(print, "text"), "a name, then a function"),
        (lambda run: run.outcome("good"), "an outcome is"),
    ],
)
def test_a_wrong_argument_is_named(misuse, complaint):
    with watched().open() as run, pytest.raises(riskwake.InputError, match=complaint):
        misuse(run)


def test_other_misuses_are_named():
    async def later(run, task):
        pass

    with watched().open() as ended:
        pass
    for misuse, complaint in [
        (lambda: ended.step("a", "text"), "has ended"),
        (lambda: riskwake.Agents().run(print, "task"), "watch it first"),
        (lambda: watched().run(later, "task"), "arun"),
        (lambda: watched().run(lambda run, task: later(run, task), "task"), "arun"),
        (lambda: asyncio.run(watched().arun(lambda run, task: 1, "task")), "not async"),
        (lambda: watched().run(print, "task", save=list), "go together"),
        (lambda: watched(signals=["logprobs"]), "pass logprobs="),
        (lambda: watched(recover=riskwake.Recovery(replay=riskwake.Replay())), "need a framework"),
    ]:
        with pytest.raises(riskwake.InputError, match=complaint):
            misuse()


def test_without_save_and_restore_nothing_runs_again(reports):
    agents = watched(check=lambda *_: False, recover=riskwake.Recovery())
    assert agents.run(lambda run, task: run.step("a", task).agent, "task") == "a"
    assert "save= and restore=" in reports[0].attempts[0].rollback.reason


def test_a_rollback_goes_to_the_checkpoint_before_and_kept_steps_stay_parents(reports):
    notes, spoken = Notes(), []

    def solve(run, task):
        while len(notes) < 4:
            spoken.append(len(notes))
            notes.append(run.step("a", "text", parents=notes[-1:]))
            if len(notes) == 2:
                run.checkpoint()

    recovery = riskwake.Recovery(policy=roll_back_to(3))
    watched(check=fail_first(), recover=recovery).run(solve, "task", **notes.callbacks)
    assert (spoken, tuple(notes)) == ([0, 1, 2, 3, 2, 3], reports[0].steps)


def test_a_reported_outcome_rolls_back_and_the_result_may_be_the_state_itself(reports):
    notes, attempts = Notes(), iter(range(9))

    def solve(run, task):
        notes.append(next(attempts))
        run.step("a", "text")
        run.outcome(False)
        return notes

    result = watched(recover=riskwake.Recovery()).run(solve, "task", **notes.callbacks)
    assert (result, notes, len(reports[0].attempts)) == ([0], [0], 3)


def test_a_person_is_a_barrier(reports):
    notes = Notes()

    def solve(run, task):
        run.step("a", "wrong", logprobs=[-4])
        run.user("approved")

    watched(check=lambda *_: False, recover=riskwake.Recovery()).run(solve, "", **notes.callbacks)
    assert reports[0].attempts[0].rollback.decision == "blocked"


@pytest.mark.parametrize(("amounts", "recovered"), [([5, 5], True), ([5, 6, 6], False)])
def test_an_async_once_tool_in_a_task_group_executes_once(reports, amounts, recovered):
    paid, amounts = [], iter(amounts)

    async def pay(amount):
        paid.append(amount)
        return {"paid": amount}

    async def solve(run, task):
        async def branch():
            return await run.tool("pay", pay, next(amounts))

        run.step("a", "text", logprobs=[-4])
        async with asyncio.TaskGroup() as group:
            receipt = group.create_task(branch())
        return receipt.result()

    agents = watched(check=fail_first(), recover=riskwake.Recovery(tools={"pay": "once"}))
    assert asyncio.run(agents.arun(solve, "task", **Notes().callbacks)) == {"paid": 5}
    assert (paid, reports[0].recovered) == ([5], recovered)


def test_show_names_an_undo_that_was_cut_short(reports, cli):
    def refund(call, result):
        raise KeyboardInterrupt

    def solve(run, task):
        run.step("a", "text", logprobs=[-4])
        run.tool("pay", lambda amount: "paid", amount=5)

    recovery = riskwake.Recovery(tools={"pay": riskwake.Undo(refund)})
    with pytest.raises(KeyboardInterrupt):
        watched(check=fail_first(), recover=recovery).run(solve, "task", **Notes().callbacks)
    riskwake.flush()
    assert "its undo was interrupted" in cli("show", reports[0].run_id).out


def test_a_tool_that_raised_is_one_step_and_a_barrier(reports):
    agents = watched(recover=riskwake.Recovery(tools={"pay": "once"}))
    with pytest.raises(ZeroDivisionError):
        agents.run(lambda run, task: run.tool("pay", divmod, 1, 0), "", **Notes().callbacks)
    assert [(step.kind, step.error) for step in reports[0].messages] == [
        ("tool", "ZeroDivisionError")
    ]
    assert len(reports[0].attempts) == 1


def test_the_alarm_stops_a_block_at_the_risky_step():
    def work(run):
        run.step("a", "text", logprobs=[-4])
        pytest.fail("the run went on")

    agents = watched(profile=alarming(), on_alarm="stop")
    with pytest.raises(riskwake.RunStopped), agents.open() as run:
        work(run)


def test_an_attempt_that_the_alarm_cut_short_is_no_failure_to_fit_on(cli):
    agents = watched(profile=alarming(), on_alarm="stop")
    with pytest.raises(riskwake.RunStopped), agents.open() as run:
        run.step("a", "text", logprobs=[{"token": "text", "logprob": -5}])
    riskwake.flush()
    assert [run["success"] for run in cli("export").lines] == [None]


def test_the_alarm_rolls_back_at_the_next_checkpoint():
    notes, logprobs = Notes(), iter([0, -4, 0, 0])

    def solve(run, task):
        while len(notes) < 3:
            notes.append(next(logprobs))
            run.step("a", "text", logprobs=notes[-1:])
            run.checkpoint()
        return list(notes)

    agents = watched(profile=alarming(), on_alarm="rollback", recover=riskwake.Recovery())
    assert agents.run(solve, "task", **notes.callbacks) == [0, 0, 0]


@pytest.mark.faults_expected
def test_a_save_that_raises_leaves_the_result_alone(reports):
    agents = watched(check=lambda *_: False, recover=riskwake.Recovery())
    assert agents.run(lambda run, task: 7, "", save=lambda: 1 / 0, restore=print) == 7
    assert len(reports[0].attempts) == 1


values = st.recursive(
    st.integers(0, 2) | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=6,
)


@given(st.lists(values, max_size=6))
def test_each_snapshot_restores_its_own_state_whatever_follows(states):
    snapshots = [None]
    for state in states:
        snapshots.append(Snapshot(state, snapshots[-1]))
    assert [snapshot.restore() for snapshot in snapshots[1:]] == states


def test_a_snapshot_is_safe_from_changes_in_place():
    state = {"history": [{"text": "old"}], "vectors": [np.zeros(2)]}
    first = Snapshot(state)
    state["history"][0]["text"] = "new"
    second = Snapshot(state, first)
    first.restore()["history"][0].clear()
    assert [s.restore()["history"] for s in (first, second)] == [
        [{"text": "old"}],
        [{"text": "new"}],
    ]


def test_snapshots_of_a_growing_list_copy_each_item_once():
    copies = []

    class Item:
        def __deepcopy__(self, memo):
            copies.append(self)
            return self

    history, snapshot = [], None
    for _ in range(50):
        history.append({"said": Item()})
        snapshot = Snapshot({"history": history}, snapshot)
    assert len(copies) == 50


def test_without_a_check_a_rerun_passes_by_not_raising(reports):
    errors = [ValueError("no number in the reply")]

    def solve(run, task):
        run.step("solver", "some words")
        if errors:
            raise errors.pop()
        return 391

    agents = watched(recover=riskwake.Recovery())
    assert agents.run(solve, "17 × 23", **Notes().callbacks) == 391
    assert reports[0].recovered
