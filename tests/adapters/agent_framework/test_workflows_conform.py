"""The conformance suite, on a group chat whose agents remember, and on a streamed sequence."""

import asyncio
import contextvars

import pytest
import workflows
from agent_framework import Message, WorkflowRunResult
from workflows import Prompt, call, finish, said

from riskwake.testing import Conformance


def agent_for(role):
    def script(prompt):
        if role.tool and not prompt.results:
            heard = [m for m in prompt if m.text and workflows.REASON not in m.text][-1]
            return [call("pay", text=heard.text.splitlines()[-1])]
        return role.model(Prompt(m for m in prompt if m.role != "tool").text)

    return workflows.agent(role.name, script, tools=role.tool)


class Running(Conformance):
    __test__ = False

    @pytest.fixture(autouse=True)
    def one_loop(self, monkeypatch):
        # The suite's check looks for a word in `str(output)`.
        monkeypatch.setattr(WorkflowRunResult, "__str__", lambda result: str(said(result)))
        with asyncio.Runner() as self.runner:
            yield

    def run(self, running):
        return said(self.runner.run(finish(running), context=contextvars.copy_context()))


class TestGroupChat(Running):
    __test__ = True

    def build(self, roles, watch):
        app = watch(workflows.group_chat(list(map(agent_for, roles))))
        return lambda task: self.run(app.run(task))


class TestStreamedSequence(Running):
    __test__ = True

    def build(self, roles, watch):
        app, history = watch(workflows.sequential(list(map(agent_for, roles)))), []

        def ask(task):
            replies = self.run(app.run([*history, Message("user", [task])], stream=True))
            history.extend(Message("assistant", [reply], author_name="x") for reply in replies)
            return replies

        return ask
