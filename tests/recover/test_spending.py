"""A re-run does no work that it need not."""

from graphs import THREAD, Log, Nodes, chain, faulty, recovering
from langgraph.checkpoint.memory import InMemorySaver
from one_store import one_store  # noqa: F401
from strictness import no_faults  # noqa: F401


def only(*agents):
    """A policy that suspects these agents, one in each attempt."""
    waiting = iter(agents)

    def policy(report, plan):
        agent = next(waiting)
        steps = [step.index for step in report.steps if step.agent.endswith(agent)]
        return plan.replace(steps=steps, agents=[report.steps[i].agent for i in steps])

    return policy


def test_a_further_rollback_keeps_what_the_re_run_got_right():
    node = Nodes()
    graph = chain(node("a", faulty()), node("b", faulty()))
    assert recovering(graph, policy=only("a", "b")).invoke({}) == {"log": ["a:right", "b:right"]}
    assert node.ran == {"a": 2, "b": 3}


def test_but_not_a_subgraph_whose_lasting_state_went_with_that_re_run():
    class Memory(Log):
        seen: list

    def remember(state):
        return {"seen": [*state.get("seen", ()), "turn"]}

    def recall(state):
        return {"extra": state["seen"]}

    inner = chain(Nodes()("a"), remember, recall, state=Memory, checkpointer=True, name="inner")
    graph = chain(inner, Nodes()("b", faulty()), checkpointer=InMemorySaver())
    app = recovering(graph, policy=only("a", "b"))
    assert app.invoke({}, THREAD)["extra"] == ["turn"]
    assert graph.invoke({}, THREAD)["extra"] == ["turn", "turn"]
