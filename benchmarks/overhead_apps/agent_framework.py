import os
from typing import Any

from agent_framework import Agent
from agent_framework.observability import disable_instrumentation, enable_instrumentation
from agent_framework.openai import OpenAIChatCompletionClient
from agent_framework.orchestrations import GroupChatBuilder

from overhead_apps import STEPS, App, Model, Peer, Scenario

os.environ["AGENT_FRAMEWORK_USER_AGENT_DISABLED"] = "true"
os.environ["AGENT_FRAMEWORK_FEATURE_MASK_DISABLED"] = "true"


def group_chat(model: Model) -> App:
    async def call(app: Any) -> None:
        await app.run(next(model.texts))
        for executor in app.get_executors_list():  # a new conversation
            await executor.on_checkpoint_restore({})

    disable_instrumentation()  # or each tracer would pay for those spans
    client = OpenAIChatCompletionClient(model="gpt-4o", base_url=model.url, api_key="x")
    agents = [Agent(client, name=f"agent_{n}") for n in range(4)]
    builder = GroupChatBuilder(
        participants=agents,
        selection_func=lambda state: f"agent_{state.current_round % len(agents)}",
        termination_condition=lambda conversation: len(conversation) > STEPS,
    )
    return App(builder.build(), call)


def own_tracing(app: Any, provider: Any) -> Any:
    enable_instrumentation(enable_sensitive_data=True, force=True)
    return app


SCENARIOS: dict[str, Scenario] = {"Agent Framework, on its OpenAI client": group_chat}
PEERS: dict[str, Peer] = {"its own tracing": own_tracing}
