"""A rollback brings back the state exactly, whatever it holds and however nodes change it."""

import asyncio
import dataclasses
import gc
import operator
import threading
import weakref
from typing import Annotated, TypedDict

import httpx
import pytest
from graphs import (
    THREAD,
    Log,
    chain,
    faulty,
    just_the_last_step,
    last_reply_is_right,
    no_wrong_answer,
    recovering,
    replying,
    run,
    sure,
)
from langchain_core.messages import RemoveMessage
from langgraph.channels import UntrackedValue
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from pydantic import BaseModel


def test_tuples_and_untracked_values_come_back_as_they_were(node, saver):
    class Odd(Log):
        secret: Annotated[str, UntrackedValue]

    def setup(state):
        return {"extra": (1, 2), "secret": "key"}

    def use(state, update):
        return {"log": [*update["log"], state["extra"], state["secret"]]}

    graph = chain(setup, node("b", faulty(), use), state=Odd, checkpointer=saver)
    result, report = run(recovering(graph, policy=just_the_last_step), config=THREAD)
    assert (result["log"], report.attempts[0].rollback.redo) == (["b:right", (1, 2), "key"], (1,))


class Outbox:
    def __init__(self):
        self.queue = asyncio.Queue()


@pytest.mark.parametrize("kind", [threading.Lock, asyncio.Lock, asyncio.Queue, Outbox, object])
def test_a_value_whose_copy_would_be_useless_is_shared_with_the_re_run(node, kind):
    value = kind()
    result, report = run(recovering(chain(node("a"), node("b", faulty()))), {"extra": value})
    assert (report.recovered, result["extra"], node.ran["a"]) == (True, value, 1)


def test_what_a_withdrawn_node_changed_in_place_is_gone(node, how, saver):
    def scribble(state, update):
        state["extra"].append(update["log"][0])

    graph = chain(node("a"), node("b", faulty(), scribble), checkpointer=saver)
    result, _ = run(recovering(graph), {"extra": []}, THREAD, how)
    assert (result["extra"], node.ran["a"]) == (["b:right"], 1)


def test_a_node_that_changes_state_in_place_cannot_be_kept(node):
    def scribble(state, update):
        state["extra"].append("note")

    result, report = run(
        recovering(chain(node("a", then=scribble), node("b", faulty()))), {"extra": []}
    )
    assert (result["extra"], report.attempts[0].rollback.redo) == (["note"], (0, 1))


def test_nor_can_one_that_then_fails_into_its_error_handler(node):
    def scribble(state):
        state["extra"].append("note")
        raise ConnectionError

    graph = StateGraph(Log).add_node(node("b", faulty())).add_edge(START, "scribble")
    graph.add_node(scribble, error_handler=lambda state: Command(goto="b"))
    result, _ = run(recovering(graph.compile(), policy=just_the_last_step), {"extra": []})
    assert result == {"log": ["b:right"], "extra": ["note"]}


@pytest.mark.parametrize(("todo", "ran"), [(dict, 1), (Annotated[dict, operator.or_], 2)])
def test_nor_one_that_removes_in_place_what_a_reducer_would_put_back(node, todo, ran):
    def tick_off(state, update):
        del state["todo"]["tea"]
        return {"todo": state["todo"]}

    state = TypedDict("State", {"log": list, "todo": todo})  # noqa: UP013
    graph = chain(node("a", then=tick_off), node("b", faulty()), state=state)
    result, _ = run(recovering(graph), {"todo": {"tea": 1, "jam": 2}})
    assert (result["todo"], node.ran["a"]) == ({"jam": 2}, ran)


def test_a_dataclass_with_slots_that_a_node_edits_and_returns(node):
    @dataclasses.dataclass(slots=True)
    class State:
        log: list
        count: int = 0

    def count(state, update):
        state.count += 1
        return state

    result, _ = run(recovering(chain(node("a", then=count), node("b", faulty()), state=State)))
    assert (result, node.ran["a"]) == ({"log": ["b:right"], "count": 1}, 1)


def test_a_message_edited_in_place_is_noticed():
    def censor(state):
        state["messages"][0].additional_kwargs["censored"] = True

    app = recovering(chain(censor, replying(faulty()), state=MessagesState), last_reply_is_right)
    result, report = run(app, {"messages": "Hello"})
    assert report.recovered
    assert result["messages"][0].additional_kwargs == {"censored": True}


def test_a_re_run_that_writes_no_output_does_not_return_the_withdrawn_one(how):
    class Output(TypedDict):
        extra: str

    def complain(state):
        return {"extra": "wrong"} if faulty().invoke("Well?").text == "wrong" else {}

    graph = StateGraph(Log, output_schema=Output).add_node(complain).add_edge(START, "complain")
    assert how(recovering(graph.compile()), {"log": []}) == {}


def test_a_pydantic_state(how):
    class State(BaseModel):
        question: str
        answer: str = ""

    def answer(state):
        state.answer = faulty().invoke(state.question).text
        return state

    result, _ = run(recovering(chain(answer, state=State)), State(question="Sum?"), how=how)
    assert result == {"question": "Sum?", "answer": "right"}


@pytest.mark.parametrize("saver", [None, InMemorySaver])
def test_a_kept_node_that_removes_a_message(saver):
    def note(state):
        return {"messages": [("ai", "scratch")]}

    def trim(state):
        return {"messages": [RemoveMessage(id=state["messages"][-1].id)]}

    graph = chain(
        note, trim, replying(faulty()), state=MessagesState, checkpointer=saver and saver()
    )
    _, report = run(
        recovering(
            graph,
            last_reply_is_right,
            max_attempts=1,
            policy=just_the_last_step,
        ),
        {"messages": "Go"},
        THREAD,
    )
    assert report.recovered, report.attempts[-1].outcome


def test_a_kept_node_that_returns_the_whole_history():
    def brief(state):
        return {"messages": [{"role": "user", "content": "the brief"}]}

    def research(state):
        return {"messages": [*state["messages"], sure("facts").invoke(state["messages"])]}

    graph = chain(
        brief, research, replying(faulty()), state=MessagesState, checkpointer=InMemorySaver()
    )
    _, report = run(recovering(graph, last_reply_is_right), {"messages": "Go"}, THREAD)
    assert report.recovered
    assert [m.text for m in graph.get_state(THREAD).values["messages"]] == [
        "Go",
        "the brief",
        "facts",
        "right",
    ]


def test_an_error_kept_in_the_state(node):
    def fetch(state):
        return {"extra": httpx.HTTPStatusError("503", request=None, response=None)}

    _, report = run(
        recovering(chain(fetch, node("b", faulty())), lambda i, o: no_wrong_answer(i, o["log"]))
    )
    assert report.recovered


def test_a_finished_runs_state_is_freed_without_the_cycle_collector(node, how):
    class Large:
        pass

    made = weakref.WeakSet()

    def load(state):
        made.add(large := Large())
        return {"extra": large}

    app = recovering(chain(load, node("b", faulty())))
    gc.disable()
    try:
        assert how(app, {"log": []})["log"] == ["b:right"]
        assert not made
    finally:
        gc.enable()
