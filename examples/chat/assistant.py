"""A shop's assistant as an ordinary LangGraph app. Nothing here knows of riskwake."""

from typing import Any

from langchain_core.language_models import BaseChatModel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph

ORDER = "A teapot for $48 and four cups for $25, in all $73. It was sent by post on Monday."


def build_assistant(model: BaseChatModel) -> CompiledStateGraph[Any, Any, Any, Any]:
    async def answer(state: MessagesState) -> dict[str, Any]:
        instructions = ("system", f"You answer questions about this order, briefly. {ORDER}")
        return {"messages": [await model.ainvoke([instructions, *state["messages"]])]}

    graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer")
    return graph.compile(checkpointer=InMemorySaver())
