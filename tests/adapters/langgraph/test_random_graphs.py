"""The safety laws, over random graphs, failure points and tool declarations."""

import random
from collections import Counter

import pytest
from graphs import REASON, THREAD, Log, Scripted, ainvoke, invoke, no_wrong_answer, saying
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config
from langgraph.graph import START, StateGraph

import riskwake


class World:
    """A random app, and all that it did, by attempt."""

    def __init__(self, seed):
        rng = self.rng = random.Random(seed)
        self.ran, self.called, self.undone, self.reports = [], [], [], []
        undo = riskwake.Undo(lambda call, result: self.undone.append(result))
        kinds = {"look": "repeat", "pay": "once", "send": "once", "book": undo, "wipe": None}
        self.tools = {name: kind for name, kind in kinds.items() if kind}
        self._tool_names = rng.sample(sorted(kinds), rng.randint(1, 4))
        self._raises, self._fixed_at = rng.random() < 0.4, rng.choice([1, 1, 2, 9])
        self._size = rng.randint(2, 7)
        self._culprit = f"n{rng.randrange(self._size)}"
        self.how = rng.choice([invoke, ainvoke])
        self.graph = self._graph("n", self._size).compile(rng.choice([None, InMemorySaver()]))

    @property
    def attempt(self):
        return get_config()["metadata"].get("riskwake_attempt", 0)

    def _graph(self, prefix, size):
        rng, graph = self.rng, StateGraph(Log)
        for number in range(size):
            name = f"{prefix}{number}"
            nests = prefix == "n" and name != self._culprit and rng.random() < 0.2
            graph.add_node(
                name, self._graph(f"{name}_", 2).compile() if nests else self._node(name)
            )
            earlier = [
                f"{prefix}{n}" for n in rng.sample(range(number), min(number, rng.randint(0, 2)))
            ]
            graph.add_edge(earlier or START, name)
        return graph

    def _node(self, name):
        rng, doubt = self.rng, -4 * self.rng.random() ** 3
        tool = rng.choice([None, None, *self._tool_names])
        drifts = rng.random() < 0.3

        def use(node: str, variant: int) -> str:
            self.called.append((self.attempt, tool, node))
            return f"{tool}/{node}/{self.attempt}"

        def node(state):
            self.ran.append((self.attempt, name))
            wrong = name == self._culprit and self.attempt < self._fixed_at
            said = Scripted(script=lambda p: saying("wrong" if wrong else "ok", doubt)).invoke(name)
            if tool:
                arguments = {"node": name, "variant": self.attempt * drifts}
                StructuredTool.from_function(use, name=tool, description="d").invoke(arguments)
            if wrong and self._raises:
                raise ValueError(REASON)
            return {"log": [f"{name}:{said.text}"]}

        return node

    def policy(self, report, plan):
        if self.rng.random() < 0.5:
            plan = plan.replace(steps=self.rng.sample(range(len(report.steps)), 1))
        self.reports.append(report)
        return plan

    def outcome(self, app):
        try:
            return self.how(app, {"log": []}, THREAD)
        except (ValueError, riskwake.RecoveryFailed) as error:
            return type(error)

    def state(self):
        return self.graph.checkpointer and self.graph.get_state(THREAD).values


@pytest.mark.parametrize("seed", range(60))
def test_a_recovery_repeats_no_effect_and_no_kept_step(seed):
    world = World(seed)
    recovery = riskwake.Recovery(tools=world.tools, policy=world.policy, max_attempts=3)
    with riskwake.capture() as reports:
        result = world.outcome(riskwake.watch(world.graph, check=no_wrong_answer, recover=recovery))
    (report,) = reports

    for tool in ("pay", "send", "wipe"):
        assert len({attempt for attempt, name, _ in world.called if name == tool}) <= 1
    bookings = Counter(node for _, name, node in world.called if name == "book")
    bookings.subtract(result.split("/")[1] for result in world.undone)
    assert set(bookings.values()) <= {0, 1}
    for before, attempt in zip(world.reports, report.attempts[1:], strict=False):
        kept = {step.agent.split("/")[-1] for step in before.steps if step.id in attempt.kept}
        assert not kept & {name for number, name in world.ran if number == attempt.number}
    if report.recovered:
        assert no_wrong_answer(None, result)
        assert world.state() in (None, result)


@pytest.mark.parametrize("seed", range(20))
def test_observing_changes_neither_result_nor_state(seed):
    bare, watched = World(seed), World(seed)
    result = bare.outcome(bare.graph)
    assert watched.outcome(riskwake.watch(watched.graph, check=no_wrong_answer)) == result
    if result is not ValueError:  # which siblings finish before an error is a race
        assert (watched.state(), sorted(watched.called)) == (bare.state(), sorted(bare.called))
