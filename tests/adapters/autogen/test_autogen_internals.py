"""If this fails, AutoGen has moved something that internals.py relies on."""

import inspect
import re
import runpy

import pytest
from autogen_agentchat.agents import AssistantAgent, MessageFilterAgent, SocietyOfMindAgent
from autogen_agentchat.teams import BaseGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient

from riskwake_autogen import internals, parts


def test_every_private_attribute_is_checked_at_import():
    code = "\n".join(
        line for line in inspect.getsource(internals).splitlines() if "import" not in line
    )
    used = set(re.findall(r'(?:\.|getattr\([\w.]+, ")(_[a-z][a-z_]+)', code))
    checked = set(" ".join(internals.ATTRIBUTES.values()).split())
    assert used ^ checked == {"_create_args", "_client"}  # of an optional package, and not needed
    client = OpenAIChatCompletionClient(model="gpt-4o", api_key="none")
    assert internals.client_options(client)["model"] == "gpt-4o"


def test_an_old_autogen_is_refused(monkeypatch):
    monkeypatch.setattr("importlib.metadata.version", lambda name: "0.7.4")
    with pytest.raises(ImportError, match="too old"):
        runpy.run_path(internals.__file__)


def test_an_autogen_that_has_moved_an_attribute_is_refused(monkeypatch):
    for method in ("__init__", "run_stream", "reset"):
        monkeypatch.delattr(BaseGroupChat, method)
    with pytest.raises(ImportError, match="no longer has _embedded_runtime"):
        runpy.run_path(internals.__file__)


@pytest.mark.parametrize(
    ("hook", "parameters"),
    [
        (internals.HANDLE, ["self", "message", "ctx"]),
        (internals.SELECT, ["self", "thread"]),
        (internals.ORCHESTRATOR_HEARS, ["self", "messages"]),
    ],
)
def test_the_hooked_methods_keep_their_form(hook, parameters):
    method = getattr(*hook)
    assert inspect.iscoroutinefunction(method)
    assert list(inspect.signature(method).parameters) == parameters


@pytest.mark.parametrize("kind", [AssistantAgent, MessageFilterAgent, SocietyOfMindAgent])
def test_autogens_own_agents_are_recognised(kind):
    assert parts.only_asks_and_calls(object.__new__(kind))
