import os
from typing import Any

from agent_framework import Agent, AgentExecutor
from agent_framework.observability import disable_instrumentation, enable_instrumentation
from agent_framework.openai import OpenAIChatCompletionClient
from agent_framework.orchestrations import SequentialBuilder
from opentelemetry import trace

from overhead_apps import STEPS, App, Model, Peer, Scenario

os.environ["AGENT_FRAMEWORK_USER_AGENT_DISABLED"] = "true"
os.environ["AGENT_FRAMEWORK_FEATURE_MASK_DISABLED"] = "true"

_AGENTS = 4


def sequence(model: Model) -> App:
    async def call(app: Any) -> None:
        for _ in range(STEPS // _AGENTS):
            await app.run(next(model.texts))
            for session in sessions:
                session.state.clear()

    disable_instrumentation()  # or each tracer would pay for those spans
    client = OpenAIChatCompletionClient(model="gpt-4o", base_url=model.url, api_key="x")
    agents = [Agent(client, name=f"agent_{n}") for n in range(_AGENTS)]
    sessions = [agent.create_session() for agent in agents]
    executors = [AgentExecutor(a, session=s) for a, s in zip(agents, sessions, strict=True)]
    return App(SequentialBuilder(participants=executors).build(), call)


def own_tracing(app: Any, provider: Any) -> Any:
    trace.set_tracer_provider(provider)
    enable_instrumentation(enable_sensitive_data=True, force=True)
    return app


SCENARIOS: dict[str, Scenario] = {"Agent Framework, a sequence on its OpenAI client": sequence}
PEERS: dict[str, Peer] = {"its own tracing": own_tracing}
