import pytest

from riskwake.engine.graph import RunGraph
from riskwake.model.step import Edge, Step, ToolCall
from riskwake.risk.habits import Habits
from riskwake.risk.rupa import reliability
from riskwake.risk.scorer import RiskModel

GOAL = "Find the Paris population"
SEARCH = {
    "agent": "assistant",
    "content": "",
    "tool_calls": [{"name": "search", "arguments": {"for": "Paris population"}}],
}
EXAMPLE = [
    {"agent": "user", "kind": "user", "content": GOAL},
    {**SEARCH, "entropy": 0.2},
    {"agent": "search", "kind": "tool", "content": "timeout"},
    {**SEARCH, "entropy": 0.1},
]


def test_the_worked_example(cli, run_file):
    path = run_file({"run_id": "r", "task": GOAL, "steps": EXAMPLE})
    user, first, tool, again = cli("score", path, "--json").lines[0]["steps"]
    assert (user["rupa"], tool["rupa"], user["rupa_prefix"]) == (None, None, None)
    assert (first["rupa"], again["rupa"]) == pytest.approx((0.55, 1.18748), abs=1e-4)
    assert again["rupa_prefix"] == pytest.approx(0.86874, abs=1e-4)
    fired = {"sequential", "latest", "progression", "repetition", "feedback", "goal"}
    assert set(again["relations"]) == fired


def test_a_branch_cue_must_be_a_whole_word(score):
    def relations(text):
        return score({"content": "Paris is large"}, {"content": text})["steps"][1]["relations"]

    assert "parallel" in relations("Try Rome")
    assert "parallel" not in relations("The country of Rome")


@pytest.mark.parametrize(
    ("result", "is_feedback"),
    [("", True), ("?!", True), ("The job failed twice", True), ("42", False), ("terrors", False)],
)
def test_the_environments_signal(score, result, is_feedback):
    steps = score({"kind": "tool", "content": result}, {})["steps"]
    assert ("feedback" in steps[1]["relations"]) == is_feedback


def test_risk_stays_bounded_when_only_agents_speak(cli, run_file):
    steps = [{"agent": "a", "content": f"word{n}", "entropy": 0.2} for n in range(200)]
    (run,) = cli("score", run_file({"run_id": "r", "task": GOAL, "steps": steps}), "--json").lines
    assert run["steps"][-1]["rupa"] == pytest.approx(0.2 + 0.7 * 2.5 + 0.3 * 1.5, abs=1e-4)


def test_relations_that_vary_weigh_more(cli, run_file):
    weights = reliability({"parallel": [0.2, 0.8], "latest": [0.75, 0.75]})
    assert (weights["parallel"], weights["latest"]) == pytest.approx((1.15912, 0.96818), abs=1e-4)

    other = [EXAMPLE[0], {"agent": "assistant", "content": f"{GOAL} or Rome's or Bern's"}]
    path = run_file({"run_id": "r", "steps": EXAMPLE}, {"run_id": "s", "steps": other})
    assert "Fitted RUPA's relation weights" in cli("fit", path, "--out", "p").out
    before, after = (cli("score", path, *p, "--json").lines[0] for p in ((), ("--profile", "p")))
    assert before["steps"][3]["rupa"] != after["steps"][3]["rupa"]


def step(number, **fields):
    return Step(**{"id": str(number), "order": number, "agent": "a", **fields})


def test_habits_see_a_loop():
    call = (ToolCall(name="search", arguments={"for": "paris"}),)
    turns = [step(0, tool_calls=call), step(1, kind="tool", content="error: timeout")] * 2
    model = RiskModel()
    habits = Habits(model.goal(GOAL))
    for features in model.features(turns):
        habits.add(features)
    habit = habits.read(model.features(turns)[0])
    assert (habit.repetition, habit.instability, habit.stagnation) == (1, 1, 1)


def test_candidates_are_scored_without_being_committed():
    model = RiskModel()
    graph = RunGraph(model.begin(GOAL))
    graph.add(model.features([step(0, kind="user", content=GOAL)]))
    on_goal, astray = model.features(
        [step(1, content=text, edges=(Edge(parent="0"),)) for text in (GOAL, "Buy some cheese")]
    )
    assert graph.preview(on_goal, by="rupa") < graph.preview(astray, by="rupa")
    previews = [graph.preview(astray, by) for by in ("risk", "local", "rupa")]
    (added,) = graph.add([astray])
    assert previews == [added.risk, added.local, added.rupa / (1 + added.rupa)]
