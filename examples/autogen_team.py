"""An AutoGen team passes a sum along, and is rolled back when it ends up wrong.

Needs: pip install ".[autogen,learn]" "autogen-ext[openai]"
"""

import argparse
import asyncio
import os
from collections.abc import Sequence
from typing import Any

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_core.model_context import ChatCompletionContext
from autogen_core.models import (
    ChatCompletionClient,
    ChatCompletionTokenLogprob,
    CreateResult,
    LLMMessage,
    ModelInfo,
    RequestUsage,
    SystemMessage,
    UserMessage,
)
from autogen_ext.models.replay import ReplayChatCompletionClient

import relay
import riskwake
from local_model import local_model

TEXT_ONLY = ModelInfo(
    vision=False,
    function_calling=False,
    json_output=False,
    structured_output=False,
    family="unknown",
)


class LocalClient(ReplayChatCompletionClient):
    """The model on this machine. Its base class only fills in the rest of the interface."""

    def __init__(self, model: str) -> None:
        super().__init__([], TEXT_ONLY)
        self.model = model
        self._loaded = local_model(model, relay.TEMPERATURE, relay.MAX_TOKENS)

    async def create(self, messages: Sequence[LLMMessage], **options: Any) -> CreateResult:
        chat = [
            {
                "role": "system" if isinstance(m, SystemMessage) else "user",
                "content": str(m.content),
            }
            for m in messages
        ]
        text, logprobs, read = await asyncio.to_thread(self._loaded.complete, chat)
        return CreateResult(
            finish_reason="stop",
            content=text,
            usage=RequestUsage(prompt_tokens=read, completion_tokens=len(logprobs)),
            cached=False,
            logprobs=[ChatCompletionTokenLogprob(**token) for token in logprobs],
        )


class OneQuestion(ChatCompletionContext):
    """A small model cannot follow a whole conversation, so it sees only its own sum."""

    def __init__(self, problem: relay.Relay, agent: str) -> None:
        super().__init__()
        self._problem, self._agent = problem, agent

    async def get_messages(self) -> list[LLMMessage]:
        question = self._problem.question(self._agent, str(self._messages[-1].content))
        return [UserMessage(content=question, source="user")]


def make_client(options: argparse.Namespace) -> ChatCompletionClient:
    if not options.base_url:
        return LocalClient(options.model)
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    return OpenAIChatCompletionClient(
        model=options.model,
        base_url=options.base_url,
        api_key=os.environ.get("OPENAI_API_KEY", "none"),
        temperature=relay.TEMPERATURE,
        model_info=TEXT_ONLY,
    )


async def run_task(problem: relay.Relay, client: ChatCompletionClient) -> None:
    team = RoundRobinGroupChat(
        [
            AssistantAgent(
                name,
                client,
                system_message=relay.INSTRUCTION,
                model_context=OneQuestion(problem, name),
            )
            for name in problem.addends
        ],
        max_turns=len(problem.addends),
    )
    team = riskwake.watch(
        team,
        app="autogen-relay",
        check=lambda task, result: problem.judge(result.messages[-1].to_text()),
        recover=relay.RECOVERY,
        signals=["logprobs"],
        hooks=[relay.narrate],
    )
    await team.run(task=problem.task)


async def main() -> None:
    options = relay.parse_options(__doc__)
    client = make_client(options)
    for seed in range(options.tasks):
        await run_task(relay.make_relay(seed), client)
        riskwake.flush()
    await client.close()


if __name__ == "__main__":
    asyncio.run(main())
