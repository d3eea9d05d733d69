import os
from typing import Any

from pydantic_ai import Agent, InstrumentationSettings, ModelRetry, RunContext
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from overhead_apps import STEPS, App, Model, Peer, Scenario

os.environ |= {"PYDANTIC_AI_NO_BANNER": "1", "PYDANTIC_AI_NO_VERSION_CHECK": "1"}


def on_openai(model: Model) -> App:
    """The mock calls no tools, so a validator sends the agent round again."""
    client = OpenAIChatModel("mock", provider=OpenAIProvider(model.url, "x"))
    agent = Agent(client, name="writer", retries=STEPS)

    @agent.output_validator
    async def go_on(context: RunContext[Any], text: str) -> str:
        if context.run_step < STEPS:
            raise ModelRetry("Go on.")
        return text

    return App(agent, lambda app: app.run(next(model.texts)))


def instrumentation(app: Any, provider: Any) -> Any:
    Agent.instrument_all(InstrumentationSettings(tracer_provider=provider))
    return app


SCENARIOS: dict[str, Scenario] = {"Pydantic AI, on its OpenAI client": on_openai}
PEERS: dict[str, Peer] = {"its own tracing": instrumentation}
