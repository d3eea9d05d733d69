"""Agent Framework agents on a scripted client, and the four kinds of workflow."""

import asyncio
import inspect
import json
import os
from uuid import uuid4

os.environ["AGENT_FRAMEWORK_USER_AGENT_DISABLED"] = "true"
os.environ["AGENT_FRAMEWORK_FEATURE_MASK_DISABLED"] = "true"

from agent_framework import (
    Agent,
    AgentResponse,
    AgentResponseUpdate,
    BaseChatClient,
    ChatMiddlewareLayer,
    ChatResponse,
    ChatResponseUpdate,
    Content,
    FunctionInvocationLayer,
    Message,
    ResponseStream,
)
from agent_framework.orchestrations import (
    ConcurrentBuilder,
    GroupChatBuilder,
    HandoffBuilder,
    SequentialBuilder,
)

import riskwake

REASON = "the total does not add up"


class Prompt(list):
    @property
    def text(self):
        said = (c.text or c.result for message in self for c in message.contents)
        return "\n".join(filter(None, said))

    @property
    def corrected(self):
        return REASON in self.text

    @property
    def results(self):
        """Of the tools that were called since anything else was said."""
        found = []
        for message in reversed(self):
            if message.text and REASON not in message.text:
                break
            found[:0] = [c.result for c in message.contents if c.type == "function_result"]
        return found


def call(name, **arguments):
    return Content.from_function_call(uuid4().hex[:8], name, arguments=json.dumps(arguments))


class Scripted(FunctionInvocationLayer, ChatMiddlewareLayer, BaseChatClient):
    """`script(prompt)` gives a text, a text and its logprob, or a list of contents."""

    def __init__(self, script):
        super().__init__()
        self.script, self.prompts = script, []

    def _inner_get_response(self, *, messages, stream, options, **kwargs):
        if stream:
            return ResponseStream(self.chunks(messages), finalizer=ChatResponse.from_updates)
        return self.whole(messages)

    async def whole(self, messages):
        self.prompts.append(prompt := Prompt(messages))
        await asyncio.sleep(0)
        said = self.script(prompt)
        said = await said if inspect.isawaitable(said) else said
        if not isinstance(said, list):
            text, logprob = (said, -0.001) if isinstance(said, str) else said
            tokens = [{"token": text, "logprob": logprob}]
            said = [Content.from_text(text, additional_properties={"logprobs": tokens})]
        return ChatResponse(
            messages=Message("assistant", said, message_id=uuid4().hex),
            usage_details={"input_token_count": 7, "output_token_count": 3},
        )

    async def chunks(self, messages):
        reply = await self.whole(messages)
        (message,) = reply.messages
        for content in message.contents:
            pieces = [content]
            if content.type == "text":
                pieces = [Content.from_text(content.text[:2]), content]
                content.text = content.text[2:]
            for piece in pieces:
                yield ChatResponseUpdate(
                    contents=[piece], role="assistant", message_id=message.message_id
                )
        yield ChatResponseUpdate(contents=[Content.from_usage(reply.usage_details)])


def agent(name, script=None, **options):
    client = Scripted(script or (lambda prompt: f"{name} is fine"))
    return Agent(client, f"You are {name}.", name=name, description=name, **options)


def faulty(prompt):
    return ("right", -0.01) if prompt.corrected else ("wrong", -4)


def after(calls, then):
    """A script that first asks for `calls(prompt)`."""
    return lambda prompt: then(prompt) if prompt.results else calls(prompt)


def asked(*agents):
    return [len(each.client.prompts) for each in agents]


def sequential(agents, **options):
    return SequentialBuilder(participants=agents, output_from=agents, **options).build()


def concurrent(agents, **options):
    return ConcurrentBuilder(participants=agents, **options).build()


def group_chat(agents, **options):
    """Each speaks once after each message of the user's."""
    names = [each.name for each in agents]

    def spoken(conversation):
        roles = [message.role for message in conversation]
        return roles[::-1].index("user")

    return GroupChatBuilder(
        participants=agents,
        selection_func=lambda state: names[spoken(state.conversation)],
        termination_condition=lambda conversation: spoken(conversation) == len(names),
        output_from=agents,
        **options,
    ).build()


def handoff(agents, **options):
    """Each but the last hands off to the next as it answers."""

    def handing_off(script, to):
        def reply(prompt):
            if isinstance(said := script(prompt), list):
                return said
            text, logprob = (said, -0.001) if isinstance(said, str) else said
            tokens = {"logprobs": [{"token": text, "logprob": logprob}]}
            return [Content.from_text(text, additional_properties=tokens), call(f"handoff_to_{to}")]

        return reply

    for each, following in zip(agents, [*agents[1:], None], strict=True):
        each.require_per_service_call_history_persistence = True
        if following:
            each.client.script = handing_off(each.client.script, following.name)
    return HandoffBuilder(participants=agents, **options).with_start_agent(agents[0]).build()


SHAPES = {shape.__name__: shape for shape in (sequential, concurrent, group_chat, handoff)}


def said(result):
    """The agents' words in a response, or among a workflow's events."""
    if isinstance(result, AgentResponse):
        replies = [m for m in result.messages if m.role == "assistant" and m.text]
        return [m.text for m in replies if m.author_name != "group_chat_orchestrator"]
    outputs = [event.data for event in result if event.type == "output"]
    if updates := [each for each in outputs if isinstance(each, AgentResponseUpdate)]:
        whole = [each for each in outputs if isinstance(each, AgentResponse)]
        outputs = [AgentResponse.from_updates(updates), *whole]
    return [text for each in outputs for text in ([each] if isinstance(each, str) else said(each))]


def nothing_wrong(input, output):
    return "wrong" not in " ".join(said(output)) or riskwake.Failed(REASON)


def watch(app, check=nothing_wrong, signals=(), **recovery):
    return riskwake.watch(app, check=check, recover=riskwake.Recovery(**recovery), signals=signals)


async def finish(running):
    """The result of a call, streamed or not."""
    return await (running.get_final_response() if isinstance(running, ResponseStream) else running)


async def reported(start):
    with riskwake.capture() as reports:
        result = await finish(start())
    (report,) = reports
    return result, report
