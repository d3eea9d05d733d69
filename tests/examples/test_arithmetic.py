"""The demo's mechanics, on a script in place of its model."""

import re

import pytest
from graphs import Scripted, saying

from arithmetic.__main__ import PROFILE, run_tasks
from arithmetic.record import record_one
from arithmetic.task import make_task


def calculator(mistakes):
    """Gets its second sum wrong, and then as many more as `mistakes` allows."""

    def script(prompt):
        left, sign, right = re.search(r"(-?\d+) (.) (-?\d+)", prompt[-1].text).groups()
        a, b = int(left), int(right)
        wrong = 1 < len(model.prompts) <= 1 + mistakes
        answer = {"+": a + b, "-": a - b, "*": a * b}[sign] + 1000 * wrong
        return saying(str(answer), -3 if wrong else -0.01)

    model = Scripted(script=script)
    return model


def test_tasks_have_four_to_nine_agents_and_some_join():
    tasks = [make_task(seed) for seed in range(200)]
    assert {len(task) for task in tasks} == set(range(4, 10))
    assert {max(len(op.parents) for op in task.values()) for task in tasks} == {1, 2}


@pytest.mark.parametrize(
    ("mistakes", "verdict", "tally"),
    [
        (0, "Task 0: right", "1 passed at once"),
        (1, "repaired by re-run 1", "1 were repaired and 0 were not"),
        (99, "not repaired (all attempts are used up)", "0 were repaired and 1 were not"),
    ],
)
def test_the_demo_tells_the_true_outcome(capsys, mistakes, verdict, tally):
    run_tasks(range(1), calculator(mistakes), PROFILE)
    said = capsys.readouterr().out
    assert verdict in said
    assert tally in said
    assert ("Rolling back [1, 2" in said) == (mistakes == 1)
    assert said.endswith("riskwake serve\n")


def test_a_recording_holds_the_teams_edges_and_its_first_error():
    seed = next(s for s in range(99) if any(len(op.parents) == 2 for op in make_task(s).values()))
    run, task = record_one(seed, calculator(1)), make_task(seed)
    names = [step["agent"] for step in run["steps"]]
    assert {s["agent"]: {names[p] for p in s["parents"]} for s in run["steps"]} == {
        name: set(operation.parents) for name, operation in task.items()
    }
    assert abs(int(run["steps"][run["decisive_step"]]["content"])) > 500
