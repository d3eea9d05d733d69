"""The conformance suite, on each way in."""

import asyncio
import contextvars
import operator
from importlib.metadata import EntryPoint, EntryPoints
from typing import Annotated, TypedDict

import graphs
import pytest
import teams
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.messages import TextMessage
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_core.models import FunctionExecutionResultMessage, UserMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

import riskwake
from chain_adapter import Agent, Chain
from riskwake.testing import Conformance


class Conversation(TypedDict):
    history: Annotated[list, operator.add]
    replies: list


class TestLangGraph(Conformance):
    def build(self, roles, watch):
        def node_for(role):
            model = graphs.Scripted(
                script=lambda prompt: graphs.saying(*role.model(prompt[-1].text))
            )

            def node(state):
                if role.tool:
                    tool(role.tool).invoke({"text": state["history"][-1]})
                reply = model.invoke("\n".join(state["history"])).content
                return {"history": [reply], "replies": [*state["replies"], reply]}

            node.__name__ = role.name
            return node

        graph = graphs.chain(
            *map(node_for, roles), state=Conversation, checkpointer=InMemorySaver()
        )
        app = watch(graph)
        return lambda task: app.invoke({"history": [task], "replies": []}, graphs.THREAD)["replies"]


class TestAutoGen(Conformance):
    @pytest.fixture(autouse=True)
    def one_loop(self):
        with asyncio.Runner() as self.runner:
            yield

    def build(self, roles, watch):
        def agent_for(role):
            def script(prompt):
                if role.tool and not teams.has_result(prompt):
                    heard = [m for m in prompt if isinstance(m, UserMessage)][-1].content
                    return teams.saying([teams.call("pay", text=heard.splitlines()[-1])])
                words = [m for m in prompt if not isinstance(m, FunctionExecutionResultMessage)]
                return teams.saying(*role.model(teams.text_of(words)))

            tools = [role.tool] if role.tool else None
            return AssistantAgent(
                role.name, teams.Scripted(script), tools=tools, max_tool_iterations=2
            )

        team = watch(RoundRobinGroupChat(list(map(agent_for, roles)), max_turns=len(roles)))

        async def ask(task):
            result = await team.run(task=task, output_task_messages=False)
            return [m.content for m in result.messages if isinstance(m, TextMessage)]

        return lambda task: self.run(ask(task))

    def run(self, work):
        return self.runner.run(work, context=contextvars.copy_context())


class TestPlainPython(Conformance):
    def build(self, roles, watch):
        agents, history = watch(riskwake.Agents()), []

        def restore(saved):
            history[:] = saved

        def ask(task):
            history.append(task)
            start = len(history)

            def solve(run, task):
                for role in roles[len(history) - start :]:
                    if role.tool:
                        run.tool(role.tool.__name__, role.tool, text=history[-1])
                    prompt = "\n".join([*history, run.correction(role.name) or ""])
                    reply, logprob = role.model(prompt)
                    run.step(role.name, reply, logprobs=[logprob])
                    history.append(reply)
                    run.checkpoint()
                return history[start:]

            return self.call(agents, solve, task, save=lambda: history, restore=restore)

        return ask

    def call(self, agents, solve, task, **callbacks):
        return agents.run(solve, task, **callbacks)


class TestPlainAsyncPython(TestPlainPython):
    def call(self, agents, solve, task, **callbacks):
        async def solve_later(run, task):
            await asyncio.sleep(0)
            return solve(run, task)

        return asyncio.run(agents.arun(solve_later, task, **callbacks))


class TestTheExampleAdapter(Conformance):
    def build(self, roles, watch):
        return watch(Chain([Agent(role.name, role.model, role.tool) for role in roles])).run

    @pytest.fixture(autouse=True)
    def installed(self, monkeypatch):
        entry = EntryPoint("chain_adapter", "chain_adapter:adapter", "riskwake.adapters")
        monkeypatch.setattr("riskwake.monitor.adapters._installed", lambda: EntryPoints([entry]))


def test_the_suite_fails_an_app_that_goes_round_the_ledger():
    class Unguarded(TestPlainPython):
        def call(self, agents, solve, task, **callbacks):
            def unguarded(run, task):
                run.tool = lambda name, function, **arguments: function(**arguments)
                return solve(run, task)

            return agents.run(unguarded, task, **callbacks)

    suite = Unguarded()
    suite.setup_method()
    with pytest.raises(AssertionError, match="expected"):
        suite.test_a_once_tool_is_answered_from_the_ledger()
    suite.teardown_method()
