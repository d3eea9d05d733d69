"""Graphs as people write them."""

import asyncio
import threading
from typing import Annotated, TypedDict

import pytest
from graphs import (
    REASON,
    THREAD,
    Log,
    Scripted,
    ainvoke,
    calling,
    chain,
    corrected,
    decisions,
    faulty,
    from_the_start,
    just_the_last_step,
    parents,
    recovering,
    run,
    sure,
    tool_results,
)
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_core.tools import tool
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolRuntime
from langgraph.types import CachePolicy, Command, RetryPolicy, Send
from pydantic import BaseModel

import riskwake


def fan_out(node, *branches, saver=None):
    graph = StateGraph(Log).add_node(node("plan")).add_node(node("join")).add_edge(START, "plan")
    for branch in branches:
        graph.add_node(branch).add_edge("plan", branch.__name__)
    return graph.add_edge([b.__name__ for b in branches], "join").compile(checkpointer=saver)


def test_a_healthy_parallel_sibling_is_kept(node, how, saver):
    graph = fan_out(node, node("good"), node("bad", faulty()), saver=saver)
    result, report = run(recovering(graph), config=THREAD, how=how)
    assert result["log"] == ["plan:fine", "bad:right", "good:fine", "join:fine"]
    assert node.ran == {"plan": 1, "good": 1, "bad": 2, "join": 2}
    assert parents(report) == [
        ("plan", []),
        ("good", ["plan"]),
        ("bad", ["plan"]),
        ("join", ["bad", "good"]),
    ]


def test_the_sibling_of_a_node_that_raised_is_kept(node, how, saver):
    done = threading.Event()

    def signal(state, update):
        threading.Timer(0.1, done.set).start()
        return update

    def raise_if_wrong(state, update):
        if "wrong" in str(update) and done.wait(10):
            raise ValueError(REASON)
        return update

    graph = fan_out(
        node, node("good", then=signal), node("bad", faulty(), raise_if_wrong), saver=saver
    )
    _, report = run(recovering(graph), config=THREAD, how=how)
    assert (report.recovered, node.ran["good"], node.ran["bad"]) == (True, 1, 2)


def test_of_many_sends_only_the_faulty_one_runs_again(node, how, saver):
    workers = [node(f"w{n}", faulty() if n == 1 else sure()) for n in range(3)]
    graph = StateGraph(Log).add_node(node("plan")).add_node(node("join")).add_edge(START, "plan")
    graph.add_node("work", lambda job: workers[job["n"]](job)).add_edge("work", "join")
    graph.add_conditional_edges("plan", lambda state: [Send("work", {"n": n}) for n in range(3)])
    result, report = run(recovering(graph.compile(checkpointer=saver)), config=THREAD, how=how)

    assert result["log"][1:4] == ["w0:fine", "w1:right", "w2:fine"]
    assert node.ran == {"plan": 1, "w0": 1, "w1": 2, "w2": 1, "join": 2}
    assert parents(report)[1:] == [("work", ["plan"])] * 3 + [("join", ["work"] * 3)]


def test_routing_by_command_is_kept_and_a_re_run_may_route_elsewhere(node, how, saver):
    def route(state, update):
        return Command(update=update, goto="good" if "right" in str(update) else "bad")

    graph = StateGraph(Log).add_edge(START, "first")
    graph.add_node(node("first", then=lambda state, update: Command(update=update, goto="boss")))
    graph.add_node(node("boss", faulty(), route)).add_node(node("good")).add_node(node("bad"))
    result, report = run(recovering(graph.compile(checkpointer=saver)), config=THREAD, how=how)
    assert result["log"] == ["first:fine", "boss:right", "good:fine"]
    assert parents(report) == [("first", []), ("boss", ["first"]), ("good", ["boss"])]


def test_a_loop_is_rolled_back_to_the_right_round_within_the_same_recursion_limit(how, saver):
    rounds, models = [], [sure(), sure(), faulty(), sure()]

    def step(state):
        rounds.append(len(state["log"]))
        return {"log": [models[rounds[-1]].invoke("go").text], "extra": None}

    graph = StateGraph(Log).add_node(step).add_edge(START, "step")
    graph.add_conditional_edges("step", lambda state: "step" if len(state["log"]) < 4 else END)
    config = {**THREAD, "recursion_limit": 5}
    _, report = run(recovering(graph.compile(checkpointer=saver)), config=config, how=how)
    assert (report.recovered, rounds) == (True, [0, 1, 2, 3, 2, 3])


@pytest.mark.parametrize("called_by_a_function", [False, True])
def test_a_rollback_reaches_into_a_subgraph(node, how, saver, called_by_a_function):
    inner = chain(node("x"), node("y", faulty()), node("z"), name="inner")

    def wrapper(state):
        return inner.invoke(state)

    graph = chain(wrapper if called_by_a_function else inner, node("after"), checkpointer=saver)
    result, report = run(recovering(graph), config=THREAD, how=how)
    assert result["log"] == ["x:fine", "y:right", "z:fine", "after:fine"]
    assert node.ran == {"x": 1, "y": 2, "z": 2, "after": 2}
    assert [step.parents for step in report.steps] == [(), (0,), (1,), (2,)]
    assert report.steps[1].agent.endswith("/y")


def test_a_subgraph_with_its_own_memory_forgets_only_the_withdrawn_attempt(how):
    class Outer(Log):
        seen: list

    class Inner(Outer):
        memory: Annotated[list, lambda old, new: old + new]

    models = [sure("one"), faulty()]

    def remember(state: Inner):
        reply = models[len(state["memory"])].invoke("go").text
        return {"memory": [reply], "seen": [*state["memory"], reply]}

    inner = chain(remember, state=Inner, checkpointer=True, name="inner")
    app = recovering(chain(inner, state=Outer, checkpointer=InMemorySaver()))
    run(app, config=THREAD, how=how)
    assert run(app, config=THREAD, how=how)[0]["seen"] == ["one", "right"]


def test_a_watched_graph_inside_another_graph_is_only_observed(node, caplog):
    inner = recovering(chain(node("x", faulty()), name="inner"), watching={"app": "inner"})
    result, report = run(chain(inner))
    assert (result["log"], decisions(report)) == (["x:wrong"], ["blocked"])
    assert "only observed" in caplog.text

    result, report = run(recovering(chain(inner)))
    assert (result["log"], report.run.app) == (["x:right"], "default")


def test_the_functional_api(how, saver):
    ran = []

    def make(name, model):
        def work(*given):
            ran.append(name)
            return {name: model.invoke(name).text}

        async def async_work(*given):
            return work()

        return task(name=name)(async_work if how is ainvoke else work)

    first, second, third = make("first", sure()), make("second", faulty()), make("third", sure())

    def flow(input):
        a = first(input).result()
        b = second(a).result()
        return {**a, **b, **third(a, b).result()}

    async def async_flow(input):
        a = await first(input)
        b = await second(a)
        return {**a, **b, **await third(a, b)}

    app = recovering(entrypoint(checkpointer=saver)(async_flow if how is ainvoke else flow))
    result, report = run(app, "go", THREAD, how)
    assert result == {"first": "fine", "second": "right", "third": "fine"}
    assert ran == ["first", "second", "third", "second", "third"]
    assert parents(report) == [("first", []), ("second", ["first"]), ("third", ["first", "second"])]


class Total(BaseModel):
    verdict: str


def test_an_agent_with_a_tool_and_structured_output(how, saver):
    looked_up = []

    @tool
    def price(item: str, runtime: ToolRuntime) -> str:
        """The price of an item."""
        looked_up.append(item)
        return "3"

    def script(prompt):
        if not tool_results(prompt):
            return calling("price", item="tea")
        return calling("Total", verdict="right" if corrected(prompt) else "wrong")

    agent = create_agent(
        Scripted(script=script),
        [price],
        response_format=ToolStrategy(Total),
        checkpointer=saver,
        name="clerk",
    )
    result, report = run(recovering(agent), {"messages": "Tea?"}, THREAD, how)
    assert (result["structured_response"], looked_up) == (Total(verdict="right"), ["tea"])
    assert parents(report) == [
        ("user", []),
        ("clerk", ["user"]),
        ("price", ["clerk"]),
        ("clerk", ["clerk", "price"]),
    ]
    assert report.messages[2].answers.arguments == {"item": "tea"}


def test_a_hand_off_between_agents(how, saver):
    @tool
    def transfer(runtime: ToolRuntime) -> Command:
        """Hands over to billing."""
        done = {"role": "tool", "content": "done", "tool_call_id": runtime.tool_call_id}
        update = {"messages": [*runtime.state["messages"], done]}
        return Command(goto="billing", update=update, graph=Command.PARENT)

    front = Scripted(script=lambda prompt: calling("transfer"))
    graph = StateGraph(MessagesState).add_edge(START, "front")
    graph.add_node(create_agent(front, [transfer], name="front"))
    graph.add_node(create_agent(faulty(), name="billing"))
    graph = graph.compile(checkpointer=saver)
    app = recovering(graph, tools={"transfer": "repeat"}, policy=just_the_last_step)
    result, report = run(app, {"messages": "My bill"}, THREAD, how)

    assert (result["messages"][-1].text, len(front.prompts)) == ("right", 1)
    assert parents(report)[1:] == [
        ("front", ["user"]),
        ("transfer", ["front"]),
        ("billing", ["front", "transfer", "user"]),
    ]


def test_a_retry_policy_still_retries_and_its_node_is_kept(node, how):
    def flaky(state, update):
        if node.ran["a"] < 3:
            raise ConnectionError
        return update

    graph = StateGraph(Log).add_node(node("b", faulty())).add_edge(START, "a").add_edge("a", "b")
    graph.add_node(node("a", then=flaky), retry_policy=RetryPolicy(0, jitter=False))
    _, report = run(recovering(graph.compile()), how=how)
    assert (report.recovered, node.ran) == (True, {"a": 3, "b": 2})


def test_a_node_whose_error_was_handled_is_kept(node, how):
    def fail(state, update):
        raise ConnectionError

    def handle(state):
        return Command(update={"log": ["handled"]}, goto="b")

    graph = StateGraph(Log).add_node(node("b", faulty())).add_edge(START, "a")
    graph.add_node(node("a", then=fail), error_handler=handle)
    app = recovering(graph.compile(), policy=just_the_last_step)
    result, _ = run(app, how=how)
    assert (result["log"], node.ran) == (["handled", "b:right"], {"a": 1, "b": 2})


@pytest.mark.parametrize("in_a_subgraph", [False, True])
def test_a_node_cache_neither_hides_the_correction_nor_keeps_the_error(node, how, in_a_subgraph):
    graph = StateGraph(Log).add_edge(START, "a").add_edge("a", "b")
    graph.add_node(node("a"), cache_policy=CachePolicy())
    graph.add_node(node("b", faulty()), cache_policy=CachePolicy())
    cached = graph.compile(cache=InMemoryCache(), name="inner")
    cached = chain(cached) if in_a_subgraph else cached
    cached.invoke({"log": []})

    def blame_b(report, plan):
        return plan.replace(steps=[1])

    result, _ = run(recovering(cached, policy=blame_b), how=how)
    assert (result["log"], node.ran) == (["a:fine", "b:right"], {"a": 1, "b": 2})
    assert cached.invoke({"log": []}) == result


def test_a_subgraphs_memory_forgets_an_attempt_that_the_re_run_routes_around():
    def remember(state):
        return {"log": ["wrong turn"]}

    seen = []

    def look(state):
        seen.append(list(state["log"]))

    specialist = chain(look, remember, checkpointer=True)

    def consult(state):
        specialist.invoke({"log": []})
        return {"extra": "wrong"}

    def router(state):
        if state["extra"] == "consult" or faulty().invoke("route").text == "wrong":
            return Command(goto="consult")
        return Command(goto=END, update={"extra": "right"})

    builder = StateGraph(Log).add_node(router).add_node(consult).add_edge(START, "router")
    graph = builder.compile(checkpointer=InMemorySaver())
    _, report = run(recovering(graph), {"extra": ""}, THREAD)
    assert report.recovered
    graph.invoke({"extra": "consult"}, THREAD)
    assert seen[-1] == []


def test_subgraphs_gathered_in_one_node_keep_their_own_results():
    class Item(TypedDict, total=False):
        name: str
        price: str

    def price(state):
        return {"price": sure(f"price of {state['name']}").invoke("price").text}

    sub, delays = chain(price, state=Item), iter([0.0, 0.1, 0.1, 0.0])

    async def one(name):
        await asyncio.sleep(next(delays))  # a lookup, whose latency varies
        return (await sub.ainvoke({"name": name}))["price"]

    async def quote(state):
        tea, gold = await asyncio.gather(one("tea"), one("gold"))
        return {"extra": {"tea": tea, "gold": gold}, "log": [(await faulty().ainvoke("sum")).text]}

    result, report = run(recovering(chain(quote)), how=ainvoke)
    assert report.recovered
    assert result["extra"] == {"tea": "price of tea", "gold": "price of gold"}


def test_a_subgraph_gets_the_corrected_input():
    def echo(state):
        return {"log": [faulty(False).invoke("x") and state["extra"]]}

    sub = chain(echo)

    def plan(state):  # its own client, corrected as documented
        return {"log": sub.invoke({"extra": "right" if riskwake.correction() else "wrong"})["log"]}

    _, report = run(
        recovering(
            chain(plan),
            policy=lambda r, prompt: from_the_start(r, prompt).replace(
                agents=["plan", "plan/echo"]
            ),
        )
    )
    assert report.recovered
