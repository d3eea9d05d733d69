import os
from typing import Any

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_core.models import ChatCompletionClient, CreateResult, RequestUsage
from autogen_ext.models.openai import OpenAIChatCompletionClient
from autogen_ext.models.replay import ReplayChatCompletionClient

from overhead_apps import STEPS, App, Model, Peer, Scenario

os.environ["AUTOGEN_DISABLE_RUNTIME_TRACING"] = "true"  # or each tracer would pay for those spans


def team(model: Model, client: ChatCompletionClient) -> App:
    async def call(app: Any) -> None:
        await app.run(task=next(model.texts))
        await app.reset()

    agents: list[Any] = [AssistantAgent(f"agent_{n}", client) for n in range(4)]
    return App(RoundRobinGroupChat(agents, max_turns=STEPS), call)


def on_openai(model: Model) -> App:
    client = OpenAIChatCompletionClient(model="gpt-4o-2024-08-06", base_url=model.url, api_key="x")
    return team(model, client)


def scripted(model: Model) -> App:
    class Instant(ReplayChatCompletionClient):
        async def create(self, *args: Any, **kwargs: Any) -> CreateResult:
            usage, text = RequestUsage(prompt_tokens=1, completion_tokens=1), next(model.texts)
            return CreateResult(finish_reason="stop", content=text, usage=usage, cached=False)

    return team(model, Instant([]))


def openinference(app: Any, provider: Any) -> Any:
    from openinference.instrumentation.autogen_agentchat import AutogenAgentChatInstrumentor

    instrumentor: Any = AutogenAgentChatInstrumentor
    instrumentor().instrument(tracer_provider=provider)
    return app


SCENARIOS: dict[str, Scenario] = {
    "AutoGen, on its OpenAI client": on_openai,
    "AutoGen, on a client that the peer does not trace": scripted,
}
PEERS: dict[str, Peer] = {"OpenInference": openinference}
