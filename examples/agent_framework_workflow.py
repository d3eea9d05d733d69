"""An Agent Framework workflow passes a sum along, and is rolled back when it ends up wrong.

Needs: pip install ".[agent-framework,learn]" agent-framework-openai
"""

import argparse
import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from agent_framework import (
    Agent,
    BaseChatClient,
    ChatContext,
    ChatMiddleware,
    ChatMiddlewareLayer,
    ChatResponse,
    FunctionInvocationLayer,
    Message,
)
from agent_framework.orchestrations import SequentialBuilder

import relay
import riskwake
from local_model import local_model


class LocalClient(FunctionInvocationLayer[Any], ChatMiddlewareLayer[Any], BaseChatClient[Any]):
    """The model on this machine."""

    def __init__(self, model: str) -> None:
        super().__init__()
        self.model = model
        self._loaded = local_model(model, relay.TEMPERATURE, relay.MAX_TOKENS)

    async def _inner_get_response(
        self, *, messages: Sequence[Message], options: Any, **_: Any
    ) -> ChatResponse[Any]:
        chat = [{"role": "system", "content": options["instructions"]}]
        chat += [{"role": message.role, "content": message.text} for message in messages]
        text, logprobs, read = await asyncio.to_thread(self._loaded.complete, chat)
        return ChatResponse(
            messages=Message("assistant", [text]),
            usage_details={"input_token_count": read, "output_token_count": len(logprobs)},
            additional_properties={"logprobs": logprobs},
        )


class OneQuestion(ChatMiddleware):
    """A small model cannot follow a whole conversation, so it sees only its own sum."""

    def __init__(self, problem: relay.Relay, agent: str) -> None:
        self._problem, self._agent = problem, agent

    async def process(self, context: ChatContext, call_next: Callable[[], Awaitable[None]]) -> None:
        question = self._problem.question(self._agent, context.messages[-1].text)
        context.messages = [Message("user", [question])]
        await call_next()


def make_client(options: argparse.Namespace) -> Any:
    if not options.base_url:
        return LocalClient(options.model)
    from agent_framework.openai import OpenAIChatCompletionClient

    key = os.environ.get("OPENAI_API_KEY", "none")
    return OpenAIChatCompletionClient(model=options.model, base_url=options.base_url, api_key=key)


async def run_task(problem: relay.Relay, client: Any) -> None:
    agents = [
        Agent(client, relay.INSTRUCTION, name=name, middleware=[OneQuestion(problem, name)])
        for name in problem.addends
    ]
    workflow = riskwake.watch(
        SequentialBuilder(participants=agents).build(),
        app="agent-framework-relay",
        check=lambda task, result: problem.judge(result.get_outputs()[-1].text),
        recover=relay.RECOVERY,
        signals=["logprobs"],
        hooks=[relay.narrate],
    )
    await workflow.run(problem.task)


async def main() -> None:
    options = relay.parse_options(__doc__)
    async with make_client(options) as client:
        for seed in range(options.tasks):
            await run_task(relay.make_relay(seed), client)
            await asyncio.to_thread(riskwake.flush)


if __name__ == "__main__":
    asyncio.run(main())
