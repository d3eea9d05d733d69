"""The team as an ordinary LangGraph app. Nothing here knows of riskwake."""

import operator
import re
from collections.abc import Callable
from typing import Annotated, Any, TypedDict

from langchain_core.language_models import BaseChatModel
from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph

from arithmetic.task import Operation, Task


class State(TypedDict, total=False):
    task: str
    answers: Annotated[dict[str, int], operator.or_]


def last_number(text: str) -> int:
    numbers = re.findall(r"(?<!\d)-?\d+", text.replace(",", ""))
    return int(numbers[-1]) if numbers else 0


def build_team(task: Task, model: BaseChatModel) -> CompiledStateGraph[Any, Any, Any, Any]:
    def agent(name: str, operation: Operation) -> Callable[..., State]:
        def work(state: State) -> State:
            left, right = operation.operands(state["answers"])
            question = f"What is {left} {operation.sign} {right}?"
            reply = model.invoke([("system", "Answer with one line."), ("user", question)])
            return {"answers": {name: last_number(reply.text)}}

        return work

    graph = StateGraph(State)
    for name, operation in task.items():
        graph.add_node(name, agent(name, operation))
        graph.add_edge(operation.parents or START, name)
    return graph.compile()
