from functools import partial
from typing import Any, TypedDict

from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph

from overhead_apps import STEPS, App, Model, Peer, Scenario


class Latest(TypedDict):
    messages: list[BaseMessage]


def chain(model: Model, state: type = MessagesState, earlier: int = 0, saves: bool = False) -> App:
    chat = GenericFakeChatModel(messages=map(AIMessage, model.texts))

    def speak(state: Any) -> dict[str, Any]:
        return {"messages": [chat.invoke(state["messages"])]}

    graph = StateGraph[Any](state).add_sequence([(f"agent_{n}", speak) for n in range(STEPS)])
    saver = InMemorySaver() if saves else None

    def call(app: Any) -> None:
        messages = [HumanMessage(next(model.texts)) for _ in range(earlier + 1)]
        app.invoke({"messages": messages}, {"configurable": {"thread_id": "t"}} if saver else None)
        if saver:
            saver.delete_thread("t")

    return App(graph.set_entry_point("agent_0").compile(saver), call)


def openinference(app: Any, provider: Any) -> Any:
    from openinference.instrumentation.langchain import LangChainInstrumentor

    instrumentor: Any = LangChainInstrumentor
    instrumentor().instrument(tracer_provider=provider)
    return app


def openllmetry(app: Any, provider: Any) -> Any:
    from opentelemetry.instrumentation.langchain import LangchainInstrumentor

    LangchainInstrumentor().instrument(tracer_provider=provider)
    return app


SCENARIOS: dict[str, Scenario] = {
    "LangGraph, latest message only": partial(chain, state=Latest),
    "LangGraph, growing history": chain,
    "LangGraph, growing history, with a checkpointer": partial(chain, saves=True),
    "LangGraph, after 200 messages": partial(chain, earlier=200),
}
PEERS: dict[str, Peer] = {"OpenInference": openinference, "OpenLLMetry": openllmetry}
