import asyncio
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from graphs import (
    REASON,
    THREAD,
    Log,
    Scripted,
    Streaming,
    ainvoke,
    astream,
    chain,
    faulty,
    invoke,
    no_wrong_answer,
    parents,
    run,
    saying,
    stream,
    sure,
)
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph

import riskwake


@pytest.mark.parametrize("how", [invoke, ainvoke, stream, astream])
def test_watching_scores_each_step_and_changes_no_result(node, how):
    graph = chain(node("a"), node("b", faulty()), node("c"))
    seen = []
    app = riskwake.watch(graph, check=lambda *given: seen.append(given) or no_wrong_answer(*given))
    result, report = run(app, how=how)

    assert result == graph.invoke({"log": []})
    assert seen == [({"log": []}, result)]
    assert parents(report) == [("a", []), ("b", ["a"]), ("c", ["b"])]
    assert [round(step.risk, 2) for step in report.steps] == [0, 0.98, 0.98]
    assert (report.outcome.reason, report.suspects.steps) == (REASON, (1,))
    assert (len(report.attempts), report.recovered) == (1, False)


@pytest.mark.parametrize("mode", ["updates", ["values", "updates"], "messages"])
def test_a_stream_has_the_same_chunks_and_the_check_gets_the_whole_output(node, mode):
    graph = chain(node("a", Streaming(script=lambda prompt: "hi")))
    outputs = []
    app = riskwake.watch(graph, check=lambda input, output: outputs.append(output))

    def chunks(app):
        found = app.stream({"log": []}, stream_mode=mode)
        return [chunk[0].text if mode == "messages" else chunk for chunk in found]

    assert chunks(app) == chunks(graph)
    assert outputs == [{"log": ["a:hi"]}]


def test_it_stays_a_real_graph_and_the_original_stays_unwatched(node):
    graph = chain(node("a"), checkpointer=InMemorySaver())
    app = riskwake.watch(riskwake.watch(graph, app="old"), app="new").with_config(THREAD)
    assert isinstance(app, CompiledStateGraph)
    assert app.get_graph().draw_mermaid() == graph.get_graph().draw_mermaid()
    with riskwake.capture() as reports:
        app.invoke({"log": []})
        graph.invoke({"log": []}, THREAD)
    assert [(report.run.app, report.run.conversation_id) for report in reports] == [
        ("new", "thread")
    ]
    with pytest.raises(ValueError, match="thread_id"):
        riskwake.watch(graph).invoke({"log": []})


def test_an_exception_reaches_the_caller_and_fails_the_run(node, how):
    error = KeyError("no such order")

    def broken(state):
        raise error

    with riskwake.capture() as reports, pytest.raises(KeyError) as raised:
        how(riskwake.watch(chain(node("a"), broken)), {"log": []})
    assert raised.value is error
    assert (reports[0].outcome.source, reports[0].suspects.top) == ("exception", 1)
    assert reports[0].messages[1].error == "KeyError"


def test_edges_go_to_the_messages_that_are_new_to_an_agent():
    def speaker(name):
        model = Scripted(script=lambda prompt: f"{name} at {len(prompt)}")
        return lambda state: {"messages": [model.invoke(state["messages"])]}

    graph = StateGraph(MessagesState).add_sequence([(n, speaker(n)) for n in "abc"])
    graph.add_conditional_edges("c", lambda state: "a" if len(state["messages"]) < 5 else "__end__")
    _, report = run(riskwake.watch(graph.set_entry_point("a").compile()), {"messages": "Hello"})

    assert [step.parents for step in report.steps][:6] == [
        (),
        (0,),
        (0, 1),
        (0, 1, 2),
        (1, 2, 3),
        (2, 3, 4),
    ]
    assert (report.run.task, report.steps[0].kind) == ("Hello", "user")


def test_a_quote_in_an_f_string_is_an_edge(node):
    def reader(state):
        return {"log": [Scripted(script=lambda p: "ok").invoke(f"Use: {state['log'][0]}").text]}

    source = node("source", Scripted(script=lambda prompt: "the order is number 4711"))
    _, report = run(riskwake.watch(chain(source, node("between"), reader)))
    assert {edge.evidence for edge in report.messages[2].edges} == {"quote", "control"}
    assert parents(report)[2] == ("reader", ["between", "source"])


def test_a_node_without_a_model_is_a_step_for_what_it_adds():
    def greeter(state):
        return {"messages": [*state["messages"], AIMessage("one"), AIMessage("two")]}

    def router(state):
        return state

    app = riskwake.watch(chain(greeter, router, state=MessagesState))
    _, report = run(app, {"messages": [HumanMessage("Hello")]})
    assert [step.content for step in report.messages] == ["Hello", "one", "two"]


def test_a_streamed_reply_and_a_call_with_its_own_callbacks_are_steps(how):
    model = Streaming(script=lambda prompt: "hello")

    def talk(state):
        model.invoke("one", {"callbacks": []})
        return {"log": ["".join(chunk.text for chunk in model.stream("two"))]}

    _, report = run(riskwake.watch(chain(talk)), how=how)
    assert [(step.input, step.content) for step in report.messages] == [
        ("one", "hello"),
        ("two", "hello"),
    ]


def test_an_iterator_in_the_state_is_not_used_up():
    def make(state):
        return {"extra": iter("abc")}

    def use(state):
        return {"log": list(state["extra"])}

    assert run(riskwake.watch(chain(make, use)))[0]["log"] == ["a", "b", "c"]


def test_each_turn_is_scored_by_itself(node):
    replies = iter([saying("unsure", -1), saying("sure", 0)])
    app = riskwake.watch(chain(node("a", Scripted(script=lambda prompt: next(replies)))))
    first, second = (run(app, config=THREAD)[1] for _ in range(2))
    assert second.steps[0].risk == pytest.approx(0.001)
    assert second.risk < 0.1 < first.risk


def test_batches_threads_and_tasks_all_reach_a_capture(node):
    app = riskwake.watch(chain(node("a"), node("b")))
    inputs = [{"log": [n]} for n in range(5)]
    with riskwake.capture() as reports, ThreadPoolExecutor(3) as pool:
        app.batch(inputs)
        asyncio.run(app.abatch(inputs))
        list(pool.map(app.invoke, inputs))
    assert len({report.run_id for report in reports}) == 15
    assert {len(report.steps) for report in reports} == {2}


def test_captures_in_concurrent_tasks_do_not_mix(node):
    app = riskwake.watch(chain(node("a")))

    async def request(name):
        with riskwake.capture() as reports, riskwake.identify(run_id=name, task_id="task"):
            await app.ainvoke({"log": []})
            await app.ainvoke({"log": []})
        return [report.run_id for report in reports]

    async def both():
        return await asyncio.gather(request("x"), request("y"))

    assert asyncio.run(both()) == [["x", "x-2"], ["y", "y-2"]]


def test_an_abandoned_stream_and_a_cancelled_task_close_their_runs(node):
    async def hang(state):
        await asyncio.sleep(60)

    async def cancel():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(riskwake.watch(chain(node("a"), hang)).ainvoke({"log": []}), 0.3)

    with riskwake.capture() as reports:
        chunks = riskwake.watch(chain(node("a"), node("b"))).stream({"log": []})
        next(chunks)
        chunks.close()
        asyncio.run(cancel())
    assert [(report.status, report.outcome) for report in reports] == [("abandoned", None)] * 2


def test_an_event_stream_is_watched(node):
    async def events(app):
        return [event["event"] async for event in app.astream_events({"log": []})]

    graph = chain(node("a"))
    with riskwake.capture() as reports:
        assert asyncio.run(events(riskwake.watch(graph))) == asyncio.run(events(graph))
    assert len(reports[0].steps) == 1


@pytest.mark.parametrize(
    "wrong",
    [
        {"app": ""},
        {"check": "yes"},
        {"recover": True},
        {"profile": "nowhere"},
        {"store": "mysql://host/db"},
        {"signals": "entropy"},
        {"hooks": [1]},
        {"on_alarm": "rollback"},
        {"endpoint": "localhost"},
    ],
)
def test_a_wrong_argument_raises_at_once(node, wrong):
    with pytest.raises(riskwake.InputError, match=next(iter(wrong))):
        riskwake.watch(chain(node("a")), **wrong)


@pytest.mark.parametrize(
    "wrong",
    [
        {"max_attempts": 0},
        {"alpha": 1},
        {"tools": {"pay": "twice"}},
        {"nodes": ["charge"]},
        {"correction": "quoted"},
        {"correction": "Mind {answer}"},
    ],
)
def test_a_wrong_recovery_raises_at_once(wrong):
    with pytest.raises(riskwake.InputError, match=next(iter(wrong))):
        riskwake.Recovery(**wrong)


def test_what_cannot_be_watched_is_told_what_can():
    with pytest.raises(riskwake.InputError, match=r"compile.*langgraph"):
        riskwake.watch(StateGraph(Log))


def test_an_error_with_a_report_survives_a_task_queue(node):
    _, report = run(riskwake.watch(chain(node("a"))))
    copy = pickle.loads(pickle.dumps(riskwake.RecoveryFailed("why", report)))
    assert (str(copy), copy.report) == ("why", report)


def test_a_model_keyword_still_works_even_unwatched(node):
    riskwake.watch(chain(node("a")))
    assert sure().bind(model="small").invoke("hi").text == "fine"


def test_a_model_keyword_still_streams(node):
    riskwake.watch(chain(node("a")))
    assert list(Streaming(script=lambda prompt: "ok").stream("hi", model="small"))


def test_batched_model_calls_are_not_chained():
    def fan(state):
        return {"log": [m.text for m in sure().batch(["a", "b", "c"], {"max_concurrency": 1})]}

    _, report = run(riskwake.watch(chain(fan)))
    assert [s.parents for s in report.steps] == [(), (), ()]


def test_a_copy_of_the_history_under_another_key_is_no_new_step():
    class State(MessagesState):
        trimmed: list

    def trim(state):
        return {"trimmed": state["messages"][-5:]}

    _, report = run(riskwake.watch(chain(trim, state=State)), {"messages": "Hello"})
    assert len(report.steps) == 1
