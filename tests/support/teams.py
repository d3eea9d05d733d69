"""Scripted AutoGen teams. They test mechanics, and are no evidence that a retry helps."""

import asyncio
import functools
import inspect
import json
import re

from autogen_agentchat.agents import AssistantAgent, BaseChatAgent, SocietyOfMindAgent
from autogen_agentchat.base import Response, TaskResult
from autogen_agentchat.conditions import MaxMessageTermination, SourceMatchTermination
from autogen_agentchat.messages import BaseChatMessage, TextMessage
from autogen_agentchat.teams import (
    DiGraphBuilder,
    GraphFlow,
    MagenticOneGroupChat,
    RoundRobinGroupChat,
    SelectorGroupChat,
    Swarm,
)
from autogen_core import FunctionCall, SingleThreadedAgentRuntime
from autogen_core.models import (
    ChatCompletionClient,
    ChatCompletionTokenLogprob,
    CreateResult,
    FunctionExecutionResultMessage,
    RequestUsage,
)
from autogen_core.tools import FunctionTool

import riskwake
from riskwake.testing import fail_first, roll_back_to

REASON = "the total is wrong"
TASK = "Add it up, and pay 5."


class Scripted(ChatCompletionClient):
    """Replies with `script(prompt)`, sync or async: a text, or a CreateResult."""

    model_info = capabilities = {  # noqa: RUF012
        "vision": False,
        "function_calling": True,
        "json_output": False,
        "structured_output": False,
        "family": "unknown",
    }

    def __init__(self, script):
        self.script, self.prompts, self.options = script, [], []

    async def create(self, messages, **options):
        self.prompts.append(list(messages))
        self.options.append(options)
        reply = self.script(messages)
        if inspect.isawaitable(reply):
            reply = asyncio.ensure_future(reply)
            if token := options.get("cancellation_token"):
                token.link_future(reply)
            reply = await reply
        return saying(reply) if isinstance(reply, str) else reply

    async def create_stream(self, messages, **options):
        reply = await self.create(messages, **options)
        for letter in reply.content if isinstance(reply.content, str) else ():
            yield letter
        yield reply

    close = actual_usage = total_usage = count_tokens = remaining_tokens = None


def saying(content, logprob=-0.0001, thought=None):
    token = content if isinstance(content, str) else "call"
    return CreateResult(
        finish_reason="stop",
        content=content,
        thought=thought,
        usage=RequestUsage(7, 3),
        cached=False,
        logprobs=[ChatCompletionTokenLogprob(token=token, logprob=logprob)],
    )


def call(tool, **arguments):
    return FunctionCall(f"{tool}{sorted(arguments.values())}", json.dumps(arguments), tool)


def text_of(prompt):
    return "\n".join(str(message.content) for message in prompt)


def corrected(prompt):
    return REASON in text_of(prompt)


def has_result(prompt):
    return any(isinstance(message, FunctionExecutionResultMessage) for message in prompt[-2:])


def unsure(prompt):
    """Wrong until it is corrected."""
    return saying("right", -0.01) if corrected(prompt) else saying("wrong", -4)


def raising(prompt):
    if not corrected(prompt):
        raise ValueError(REASON)
    return saying("right", -0.01)


class QuickTool(FunctionTool):
    """AutoGen builds a tool's schema anew for each model call and each tool call."""

    schema = functools.cached_property(FunctionTool.schema.fget)


class Cast:
    """Makes agents, and logs their prompts and payments. An agent with no script says `fine`."""

    def __init__(self, *, paying=False, **scripts):
        self.paying, self.scripts = paying, scripts
        self.prompts, self.paid = [], []
        self.before_reply = lambda: None

    @property
    def asked(self):
        return " ".join(name for name, _ in self.prompts)

    def client(self, name, script):
        def logged(prompt):
            self.prompts.append((name, list(prompt)))
            self.before_reply()
            return script(prompt)

        return Scripted(logged)

    def agent(self, name, hands_to=None, **options):
        def script(prompt):
            if self.paying and not has_result(prompt):
                return saying([call(f"pay_{name}", amount=5)])
            reply = self.scripts.get(name, lambda prompt: saying("fine"))(prompt)
            if hands_to is None or inspect.isawaitable(reply):
                return reply
            return saying(
                [call(f"transfer_to_{hands_to}")], reply.logprobs[0].logprob, reply.content
            )

        async def pay(amount: int) -> str:
            self.paid.append(name)
            return f"receipt for {name}"

        if self.paying:
            options["tools"] = [QuickTool(pay, "Pays.", name=f"pay_{name}")]
        options.setdefault("max_tool_iterations", 3)
        handoffs = [hands_to] if hands_to else None
        return AssistantAgent(name, self.client(name, script), handoffs=handoffs, **options)

    def agents(self, names="abc", **options):
        return [self.agent(name, **options) for name in names]


class Custom(BaseChatAgent):
    produced_message_types = (TextMessage,)

    def __init__(self, name):
        super().__init__(name, "A custom agent.")
        self.history, self.turns = [], 0

    async def on_messages(self, messages, cancellation_token):
        self.history += messages
        self.turns += 1
        return Response(chat_message=TextMessage(content=await self.speak(), source=self.name))

    async def speak(self):
        return f"heard {len(self.history)}"

    async def on_reset(self, cancellation_token):
        self.history, self.turns = [], 0


def round_robin(cast, **options):
    stop = MaxMessageTermination(4)
    return RoundRobinGroupChat(cast.agents(), termination_condition=stop, **options)


def streaming(cast):
    return RoundRobinGroupChat(cast.agents(model_client_stream=True), max_turns=3)


def own_runtime(cast):
    runtime = SingleThreadedAgentRuntime()
    runtime.start()
    return round_robin(cast, runtime=runtime)


def selector(cast):
    def choose(prompt):
        return "abc"[len(re.findall(r"^[abc]: (?!An agent)", text_of(prompt), re.M)) % 3]

    client = cast.client("selector", choose)
    return SelectorGroupChat(cast.agents(), client, max_turns=3, emit_team_events=True)


def swarm(cast):
    agents = [cast.agent("a", "b"), cast.agent("b", "c"), cast.agent("c", "a")]
    return Swarm(agents, termination_condition=SourceMatchTermination(["c"]), max_turns=9)


def flow(agents, *edges, **options):
    builder = DiGraphBuilder()
    for agent in agents:
        builder.add_node(agent)
    for source, target, *settings in edges:
        builder.add_edge(source, target, **settings[0] if settings else {})
    return GraphFlow(agents, builder.set_entry_point(agents[0]).build(), **options)


def graph(cast):
    return flow(cast.agents(), "ab", "bc")


def fan_out(cast):
    return flow(cast.agents("abcd"), "ab", "ac", "bd", "cd")


def orchestrate(prompt):
    if "is_request_satisfied" not in prompt[-1].content:
        return "noted"
    turns = sum(getattr(message, "source", "") in ("a", "b", "c") for message in prompt)
    answers = {
        "is_request_satisfied": turns == 3,
        "is_in_loop": False,
        "is_progress_being_made": True,
        "next_speaker": "abc"[turns % 3],
        "instruction_or_question": f"Do part {turns}.",
    }
    return json.dumps({key: {"reason": "so", "answer": value} for key, value in answers.items()})


def magentic(cast):
    script = cast.scripts.get("orchestrator", orchestrate)
    return MagenticOneGroupChat(cast.agents(), cast.client("orchestrator", script))


def nested(cast):
    inner = RoundRobinGroupChat(cast.agents("bc"), name="inner", max_turns=2)
    return RoundRobinGroupChat([cast.agent("a"), inner, cast.agent("d")], max_turns=3)


def society(cast):
    inner = RoundRobinGroupChat(cast.agents("bc"), max_turns=2)
    mind = SocietyOfMindAgent("mind", inner, cast.client("mind", lambda prompt: "summed up"))
    return RoundRobinGroupChat([cast.agent("a"), mind], max_turns=2)


def single(cast):
    return cast.agent("a")


SHAPES = [
    round_robin,
    streaming,
    own_runtime,
    selector,
    swarm,
    graph,
    fan_out,
    magentic,
    nested,
    society,
    single,
]


def after_a_mistake(agent):
    return RoundRobinGroupChat([Cast(a=unsure).agent("a"), agent], max_turns=2)


def rerouted(agent, before=()):
    """After the agents named in `before`, `a` speaks. Only in a re-run does `agent` follow."""
    replies, cast = iter([saying("wrong", -4)]), Cast()
    cast.scripts["a"] = lambda prompt: next(replies, "right")

    def choose(thread):
        last = agent.name if thread[-1].to_text() == "right" else "b"
        return [*before, "a", last][len(thread) - 1]

    agents = [*cast.agents("ab"), agent]
    return SelectorGroupChat(
        agents, Scripted(None), selector_func=choose, max_turns=len(before) + 2
    )


def no_wrong_answer(input, output):
    return "'wrong" not in str(output) or riskwake.Failed(REASON)


def recovering(app, check=no_wrong_answer, watching=None, **recovery):
    return riskwake.watch(app, check=check, recover=riskwake.Recovery(**recovery), **watching or {})


def rehearsing(app, step, **recovery):
    return recovering(app, fail_first(), correction="none", policy=roll_back_to(step), **recovery)


async def run(app, task=TASK, **options):
    """The result and the report."""
    with riskwake.capture() as reports:
        result = await app.run(task=task, **options)
    (report,) = reports
    return result, report


async def streamed(app, task=TASK):
    """What was streamed before the result, and the result."""
    *items, result = [item async for item in app.run_stream(task=task)]
    assert isinstance(result, TaskResult)
    assert not any(isinstance(item, TaskResult) for item in items)
    return items, result


def said(result):
    return [f"{m.source}:{m.to_text()}" for m in result.messages if isinstance(m, BaseChatMessage)]


def comparable(value):
    """A result or a saved state, without what differs from one run to another."""
    if isinstance(value, TaskResult):
        value = value.model_dump()
    if isinstance(value, dict):
        return {k: comparable(v) for k, v in value.items() if k not in ("id", "created_at")}
    return [comparable(item) for item in value] if isinstance(value, list) else value


def parents(report):
    names = [step.agent for step in report.steps]
    return [(step.agent, " ".join(sorted(names[p] for p in step.parents))) for step in report.steps]
