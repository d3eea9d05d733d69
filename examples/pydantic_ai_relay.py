"""Pydantic AI agents pass a sum along, and are rolled back when it ends up wrong.

Needs: pip install ".[pydantic-ai,learn]"
"""

import argparse
import os
from typing import Any

from pydantic_ai import Agent, ModelMessage, ModelResponse, RequestUsage, TextPart, UserPromptPart
from pydantic_ai.models import Model
from pydantic_ai.models.function import AgentInfo, FunctionModel

import relay
import riskwake
from local_model import local_model


def make_model(options: argparse.Namespace) -> Model:
    if options.base_url:
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        provider = OpenAIProvider(options.base_url, os.environ.get("OPENAI_API_KEY", "none"))
        return OpenAIChatModel(options.model, provider=provider)
    loaded = local_model(options.model, relay.TEMPERATURE, relay.MAX_TOKENS)

    def reply(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
        asked = [part for part in messages[-1].parts if isinstance(part, UserPromptPart)]
        chat = [{"role": "system", "content": info.instructions or ""}]
        chat += [{"role": "user", "content": str(part.content)} for part in asked]
        text, logprobs, read = loaded.complete(chat)
        usage = RequestUsage(input_tokens=read, output_tokens=len(logprobs))
        return ModelResponse([TextPart(text)], usage=usage, provider_details={"logprobs": logprobs})

    return FunctionModel(reply, model_name=options.model)


def make_agent(problem: relay.Relay, names: list[str], model: Model) -> Agent[Any, str]:
    """The first of these agents, which hands its result on to the others."""
    settings: Any = {"temperature": relay.TEMPERATURE}
    agent = Agent(model, name=names[0], instructions=relay.INSTRUCTION, model_settings=settings)
    if rest := names[1:]:
        # A watched agent that runs inside another's call is part of that run.
        following = riskwake.watch(make_agent(problem, rest, model))

        @agent.output_validator
        async def hand_on(said: str) -> str:
            return (await following.run(problem.question(rest[0], said))).output

    return agent


def run_task(problem: relay.Relay, model: Model) -> None:
    names = list(problem.addends)
    agent = riskwake.watch(
        make_agent(problem, names, model),
        app="pydantic-ai-relay",
        check=lambda prompt, result: problem.judge(result.output),
        recover=relay.RECOVERY,
        signals=["logprobs"],
        hooks=[relay.narrate],
    )
    agent.run_sync(problem.question(names[0], problem.task))


def main() -> None:
    options = relay.parse_options(__doc__)
    model = make_model(options)
    for seed in range(options.tasks):
        run_task(relay.make_relay(seed), model)
        riskwake.flush()


if __name__ == "__main__":
    main()
