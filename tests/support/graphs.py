"""Scripted models and small graphs. They test mechanics, and are no evidence that a retry helps."""

import asyncio
import operator
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from typing import Annotated, Any, TypedDict
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langgraph.graph import START, StateGraph
from pydantic import Field

import riskwake

REASON = "the total is wrong"
THREAD = {"configurable": {"thread_id": "thread"}}


class Scripted(BaseChatModel):
    """Replies with `script(prompt)`: a text, or a message."""

    script: Callable
    prompts: list = Field(default_factory=list)

    @property
    def _llm_type(self):
        return "scripted"

    def reply(self, messages):
        self.prompts.append(list(messages))
        reply = self.script(messages)
        return AIMessage(reply) if isinstance(reply, str) else reply

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        return ChatResult(generations=[ChatGeneration(message=self.reply(messages))])

    def bind_tools(self, tools, **kwargs):
        return self.bind(**kwargs)


class Streaming(Scripted):
    def _stream(self, messages, stop=None, run_manager=None, **kwargs):
        for letter in self.reply(messages).text:
            yield ChatGenerationChunk(message=AIMessageChunk(letter))


def corrected(prompt):
    return any(REASON in message.text for message in prompt)


def saying(text, logprob):
    logprobs = {"content": [{"token": text, "logprob": logprob}]}
    usage = {"input_tokens": 7, "output_tokens": 3, "total_tokens": 10}
    return AIMessage(text, response_metadata={"logprobs": logprobs}, usage_metadata=usage)


def sure(text="fine"):
    return Scripted(script=lambda prompt: saying(text, -0.0001))


def faulty(fixable=True):
    """Unsure and wrong, until it is corrected."""
    return Scripted(
        script=lambda p: saying("right", -0.01) if fixable and corrected(p) else saying("wrong", -4)
    )


def calling(tool, **arguments):
    return AIMessage("", tool_calls=[{"name": tool, "args": arguments, "id": uuid4().hex}])


def tool_results(prompt):
    """Without any correction that was added to one."""
    return [
        message.text.partition("\n\n")[0] for message in prompt if isinstance(message, ToolMessage)
    ]


class Log(TypedDict, total=False):
    log: Annotated[list, operator.add]
    extra: Any


def no_wrong_answer(input, output):
    return "wrong" not in str(output) or riskwake.Failed(REASON)


def last_reply_is_right(input, output):
    return output["messages"][-1].text == "right" or riskwake.Failed(REASON)


class Nodes:
    """Makes nodes that ask a model, and counts how often each runs."""

    def __init__(self):
        self.ran = Counter()

    def __call__(self, name, model=None, then=None):
        model = model or sure()

        def node(state):
            self.ran[name] += 1
            update = {"log": [f"{name}:{model.invoke(f'you are {name}').text}"]}
            return then(state, update) if then else update

        node.__name__ = name
        return node


def replying(model):
    """A node that answers the conversation."""

    def reply(state):
        return {"messages": [model.invoke(state["messages"])]}

    return reply


def chain(*nodes, state=Log, **compiling):
    graph = StateGraph(state)
    names = [getattr(node, "__name__", None) or node.name for node in nodes]
    for name, node in zip(names, nodes, strict=True):
        graph.add_node(name, node)
    for source, target in pairwise([START, *names]):
        graph.add_edge(source, target)
    return graph.compile(**compiling)


def recovering(graph, check=no_wrong_answer, watching=None, **recovery):
    return riskwake.watch(
        graph, check=check, recover=riskwake.Recovery(**recovery), **watching or {}
    )


def from_the_start(report, plan):
    """A policy that asks for all that it can get."""
    return plan.replace(steps=range(len(report.steps)), agents=[s.agent for s in report.steps])


def just_the_last_step(report, plan):
    return plan.replace(steps=[len(report.steps) - 1])


def invoke(app, input, config=None, **options):
    return app.invoke(input, config, **options)


def ainvoke(app, input, config=None, **options):
    return asyncio.run(app.ainvoke(input, config, **options))


def stream(app, input, config=None, **options):
    return list(app.stream(input, config, stream_mode="values", **options))[-1]


def astream(app, input, config=None, **options):
    async def last():
        return [c async for c in app.astream(input, config, stream_mode="values", **options)][-1]

    return asyncio.run(last())


def run(app, input=None, config=None, how=invoke, **options):
    """The result and the report. Without an input, an empty log."""
    with riskwake.capture() as reports:
        result = how(app, {"log": []} if input is None else input, config, **options)
    (report,) = reports
    return result, report


def parents(report):
    names = [step.agent for step in report.steps]
    return [(step.agent, sorted(names[parent] for parent in step.parents)) for step in report.steps]


def decisions(report):
    return [attempt.rollback and attempt.rollback.decision for attempt in report.attempts]
