"""When nothing fails, no option changes what an app returns, streams, calls or saves."""

import asyncio
import json
import random
from pathlib import Path

import pydantic_agents
import pydantic_ai
import pytest
import teams
import workflows
from graphs import THREAD, Scripted, calling, saying, tool_results
from langchain.agents import create_agent
from langchain_core.messages import BaseMessage
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Interrupt, Send, interrupt
from one_store import one_store  # noqa: F401
from strictness import no_faults  # noqa: F401

import riskwake
from riskwake.locate.first_error import FirstError

PROFILE = Path(__file__).parents[2] / "examples/arithmetic/profile"
APPROVAL = json.dumps({"reason": "Sound.", "failure": 0.01, "suspects": []})


def options(seed, *, models=True):
    """The first seed has every option, and each of the others about half."""
    rng = random.Random(seed)
    reviewer = riskwake.Reviewer(lambda messages: APPROVAL, share=1)
    declaration = rng.choice(["repeat", "once", riskwake.Undo(lambda call, result: 1 / 0)])
    offered = {
        "check": rng.choice([lambda input, output: True, reviewer]),
        "review": reviewer,
        "recover": riskwake.Recovery(
            tools={"pay*": declaration},
            correction=rng.choice(["reason", "quote"]),
            stream=rng.choice(["live", "hold"]),
            **rng.choice([{}, {"late": True}, {"dry_run": True}, {"shadow": 1}]),
        ),
        "profile": PROFILE,
        "scorer": FirstError(),
        "hooks": [lambda event: None],
        "on_alarm": lambda event: None,
        "redact": str.upper,
    }
    if models:
        offered |= {
            "signals": ["logprobs", "confidence"],
            "candidates": riskwake.Candidates(above=0),
        }
    chosen = {name: value for name, value in offered.items() if not seed or rng.random() < 0.5}
    if reviewer not in chosen.values():
        chosen["content"] = rng.random() < 0.5
    if "on_alarm" in chosen and "profile" not in chosen:  # it is asked, but never fires
        chosen["on_alarm"] = "rollback" if "recover" in chosen else "stop"
    return chosen


def with_confidence(text, prompt):
    return f"{text}\n<confidence>0.9</confidence>" if "<confidence>" in str(prompt[-1]) else text


def stable(value):
    """Without the ids that differ from one run to the next."""
    if isinstance(value, BaseMessage):
        calls = [(call["name"], call["args"]) for call in getattr(value, "tool_calls", ())]
        return value.type, value.content, calls, value.additional_kwargs, value.response_metadata
    if isinstance(value, dict):
        return {key: stable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value), list(map(stable, value))
    return value.value if isinstance(value, Interrupt) else value


class Graph:
    """A random chain of agents, fan-outs and pauses, and two turns of a thread with it."""

    def __init__(self, seed):
        rng, self.paid = random.Random(seed), []
        self._mode, self._is_async = rng.choice(["values", "updates"]), rng.random() < 0.5
        self._durability = rng.choice(["sync", "async", "exit"])
        graph, before = StateGraph(MessagesState), START
        for number in range(rng.randint(2, 4)):
            name, node = f"n{number}", rng.choice([self._agent(), self._reply, self._gate, None])
            graph.add_node(name, node or self._reply)
            if node:
                graph.add_edge(before, name)
            else:
                graph.add_conditional_edges(before, lambda state, to=name: [Send(to, state)] * 2)
                graph.add_node(f"{name}_join", lambda state: None).add_edge(name, f"{name}_join")
            before = name if node else f"{name}_join"
        self.app = graph.compile(checkpointer=InMemorySaver())

    def _agent(self):
        def pay(amount: int) -> str:
            """Pays."""
            self.paid.append(amount)
            return f"receipt {len(self.paid)}"

        def script(prompt):
            paid = tool_results([message for message in prompt if message.type != "human"][-1:])
            return with_confidence(f"I have {paid}", prompt) if paid else calling("pay", amount=5)

        return create_agent(Scripted(script=script), [StructuredTool.from_function(pay)])

    def _reply(self, state):
        heard = len(state["messages"])
        model = Scripted(
            script=lambda prompt: saying(with_confidence(f"{heard} so far", prompt), -2)
        )
        reply = model.invoke(state["messages"])
        reply.response_metadata.clear()  # the script's logprobs spell out its tag
        return {"messages": [reply]}

    def _gate(self, state):
        return {"messages": [("user", interrupt("Go on?"))]}

    def converse(self, app):
        async def gather(chunks):
            return [chunk async for chunk in chunks]

        streamed, options = [], {"stream_mode": self._mode, "durability": self._durability}
        for text in ("Pay the bill", "And again"):
            input = {"messages": [("user", text)]}
            while input:
                if self._is_async:
                    streamed += asyncio.run(gather(app.astream(input, THREAD, **options)))
                else:
                    streamed += app.stream(input, THREAD, **options)
                input = app.get_state(THREAD).next and Command(resume="yes")
        history = [(s.values, s.next, s.metadata) for s in self.app.get_state_history(THREAD)]
        return stable(streamed), stable(history), self.paid


@pytest.mark.parametrize("seed", range(16))
def test_a_graph(seed):
    bare, watched = Graph(seed), Graph(seed)
    assert watched.converse(riskwake.watch(watched.app, **options(seed))) == bare.converse(bare.app)


@pytest.mark.parametrize("seed", range(len(teams.SHAPES)))
def test_a_team(seed):
    async def converse(watch):
        def reply(prompt):
            return teams.saying(with_confidence("fine", prompt), -2)

        cast = teams.Cast(paying=seed % 2 == 0, a=reply, b=reply)
        app = watch(teams.SHAPES[seed](cast))
        items, first = await teams.streamed(app)
        streamed = [item.model_dump(exclude={"full_message_id"}) for item in items]
        return teams.comparable([streamed, first, await app.save_state()]), cast.paid

    watched = asyncio.run(converse(lambda team: riskwake.watch(team, **options(seed))))
    assert watched == asyncio.run(converse(lambda team: team))


def payer(paid):
    def pay(amount: int) -> str:
        """Pays."""
        paid.append(amount)
        return f"receipt {len(paid)}"

    return pay


@pytest.mark.parametrize("seed", range(8))
def test_a_pydantic_ai_agent(seed):
    def script(messages):
        if len(pydantic_agents.results(messages)) < len(messages) / 4:
            return [pydantic_agents.call("pay", amount=len(messages))]
        return with_confidence("fine", messages)

    async def converse(watch):
        paid, history, streamed = [], [], []
        app = watch(pydantic_ai.Agent(pydantic_agents.Scripted(script), tools=[payer(paid)]))
        for text in ("Pay the bill", "And again"):
            if seed % 2:
                async with app.run_stream(text, message_history=history) as result:
                    streamed += [await result.get_output()]
            else:
                result = await app.run(text, message_history=history)
            history = result.all_messages()
        parts = [part for message in history for part in message.parts]
        return [getattr(p, "content", None) or p.args_as_dict() for p in parts], streamed, paid

    watched = asyncio.run(converse(lambda agent: riskwake.watch(agent, **options(seed))))
    assert watched == asyncio.run(converse(lambda agent: agent))


@pytest.mark.parametrize("seed", range(8))
def test_an_agent_framework_agent(seed):
    def replying(prompt):
        if prompt[-1].role == "tool":
            return with_confidence("fine", [prompt.text])
        return [workflows.call("pay", amount=len(prompt))]

    async def converse(watch):
        paid = []
        app = watch(workflows.agent("clerk", replying, tools=payer(paid)))
        session = app.create_session()
        replies = [
            (await workflows.finish(app.run(text, session=session, stream=seed % 2 == 1))).text
            for text in ("Pay the bill", "And again")
        ]
        saved = session.state["in_memory"]["messages"]
        said = [(m.role, c.type, c.text, c.result, c.arguments) for m in saved for c in m.contents]
        return replies, list(session.state), said, paid

    watched = asyncio.run(converse(lambda agent: riskwake.watch(agent, **options(seed))))
    assert watched == asyncio.run(converse(lambda agent: agent))


@pytest.mark.parametrize("seed", range(8))
def test_code_without_a_framework(seed):
    amounts, ledger = random.Random(seed).choices(range(3), k=4), []

    def clerk(run, task):
        for amount in task:
            run.step("clerk", f"Paying {amount}")
            run.tool("pay", ledger.append, amount)
            run.checkpoint()
        return sum(ledger)

    agents = riskwake.watch(riskwake.Agents(), **options(seed, models=False))
    total = agents.run(clerk, amounts, save=lambda: ledger, restore=lambda saved: ledger.clear())
    assert (total, ledger) == (sum(amounts), amounts)
