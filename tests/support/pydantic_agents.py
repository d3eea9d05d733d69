"""Pydantic AI agents on a scripted model, and their way of running in `stops`."""

import inspect
import json
import os
from contextlib import asynccontextmanager

from pydantic_ai import (
    Agent,
    ModelResponse,
    RequestUsage,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

import riskwake
import riskwake_pydantic_ai  # noqa: F401  # once, and not in each fork of `stops`

os.environ |= {"PYDANTIC_AI_NO_BANNER": "1", "PYDANTIC_AI_NO_VERSION_CHECK": "1"}

REASON = "the total does not add up"


def call(name, **arguments):
    return ToolCallPart(name, arguments)


def saying(text, logprob):
    tokens = [{"token": "t", "logprob": logprob}]
    return ModelResponse([TextPart(text)], provider_details={"logprobs": tokens})


def text_of(messages):
    return "\n".join(str(getattr(p, "content", "")) for m in messages for p in m.parts)


def results(messages):
    return [p for m in messages for p in m.parts if isinstance(p, ToolReturnPart)]


def answer(messages):
    """Unsure and wrong, until it is corrected."""
    return saying("right", -0.01) if REASON in text_of(messages) else saying("wrong", -4)


def calling(*calls, then=answer):
    """Makes these calls at once, and answers when it has their results."""
    return lambda messages: (
        then(messages) if results(messages) else [call(n, **a) for n, a in calls]
    )


def is_right(input, result):
    return "wrong" not in str(result.output) or riskwake.Failed(REASON)


class Scripted(FunctionModel):
    """`script(messages)` gives a text, a list of tool calls or a whole response."""

    def __init__(self, script=answer):
        super().__init__(self.reply, stream_function=self.words, model_name="scripted")
        self.script, self.prompts = script, []

    async def reply(self, messages, info):
        self.prompts.append(text_of(messages))
        reply = self.script(messages)
        reply = await reply if inspect.isawaitable(reply) else reply
        if not isinstance(reply, ModelResponse):
            reply = ModelResponse([TextPart(reply)] if isinstance(reply, str) else reply)
        reply.usage = RequestUsage(input_tokens=7, output_tokens=3)
        return reply

    async def words(self, messages, info):
        for index, part in enumerate((await self.reply(messages, info)).parts):
            if isinstance(part, TextPart):
                yield part.content[:2]
                yield part.content[2:]
            else:
                yield {index: DeltaToolCall(part.tool_name, json.dumps(part.args))}


def chain(agents, watch):
    """Each hands the conversation on to the next. The output has a line for each one's reply."""
    following = None
    for agent in reversed(agents):
        if following:
            agent.output_validator(_handing_on(following))
        following = watch(agent)
    return following


def _handing_on(following):
    async def hand_on(context, reply):
        rest = await following.run(f"{context.prompt}\n{reply}")
        return f"{reply}\n{rest.output}"

    return hand_on


@asynccontextmanager
async def in_pydantic_ai(world):
    """An agent saves nothing, so after any stop the app can only begin again."""

    def agent_for(stage):
        async def script(messages):
            await world.reach(f"{'after' if results(messages) else 'before'} {stage.name}")
            text = world.argument(stage, "right" if "right" in text_of(messages) else "wrong")
            if text and not results(messages):
                return [call(f"do_{stage.name}", text=text)]
            return world.answer if stage.wave == 1 else "done"

        return Agent(Scripted(script), name=stage.name, tools=[world.tool(stage)])

    app = chain(list(map(agent_for, world.stages)), world.watch)
    yield lambda resume: app.run("Go.")
