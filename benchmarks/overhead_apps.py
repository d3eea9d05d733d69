"""Apps whose models answer at once with 1 KB of fresh text, so that all their cost is overhead."""

import itertools
import random
from collections.abc import Callable
from typing import Any, NamedTuple, TypedDict


class Scenario(NamedTuple):
    framework: str
    steps: int
    history: bool = True
    earlier: int = 0


App = tuple[Any, Callable[[Any], Any]]
"""The app, and how to call it once."""

_rng = random.Random(0)
_WORDS = ["".join(_rng.choices("etaoinshrdlucmfw", k=_rng.randint(2, 9))) for _ in range(3000)]
TEXTS = itertools.cycle([" ".join(_rng.choices(_WORDS, k=200))[:1024] for _ in range(500)])


def build(scenario: Scenario, *, checkpointer: bool = False) -> App:
    return _team(scenario) if scenario.framework == "autogen" else _graph(scenario, checkpointer)


def _graph(scenario: Scenario, checkpointer: bool) -> App:
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import MessagesState, StateGraph

    class Latest(TypedDict):
        messages: list[BaseMessage]

    model = GenericFakeChatModel(messages=(AIMessage(text) for text in TEXTS))

    def speak(state: Any) -> dict[str, Any]:
        return {"messages": [model.invoke(state["messages"])]}

    graph = StateGraph[Any](MessagesState if scenario.history else Latest)
    graph.add_sequence([(f"agent_{n}", speak) for n in range(scenario.steps)])
    saver = InMemorySaver() if checkpointer else None

    def call(app: Any) -> None:
        messages = [HumanMessage(next(TEXTS)) for _ in range(scenario.earlier + 1)]
        app.invoke({"messages": messages}, {"configurable": {"thread_id": "t"}} if saver else None)
        if saver:
            saver.delete_thread("t")

    return graph.set_entry_point("agent_0").compile(saver), call


def _team(scenario: Scenario) -> App:
    from autogen_agentchat.agents import AssistantAgent
    from autogen_agentchat.teams import RoundRobinGroupChat
    from autogen_core.models import CreateResult, RequestUsage
    from autogen_ext.models.replay import ReplayChatCompletionClient

    class Instant(ReplayChatCompletionClient):
        async def create(self, *args: Any, **kwargs: Any) -> CreateResult:
            usage = RequestUsage(prompt_tokens=1, completion_tokens=1)
            return CreateResult(
                finish_reason="stop", content=next(TEXTS), usage=usage, cached=False
            )

    async def call(app: Any) -> None:
        await app.run(task=next(TEXTS))
        await app.reset()

    agents: list[Any] = [AssistantAgent(f"agent_{n}", Instant([])) for n in range(4)]
    return RoundRobinGroupChat(agents, max_turns=scenario.steps), call
