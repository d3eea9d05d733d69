"""If this fails, AutoGen has moved something that internals.py relies on."""

import inspect
import re

import pytest
from autogen_agentchat.agents import AssistantAgent, MessageFilterAgent, SocietyOfMindAgent
from autogen_core.tools import StaticWorkbench
from autogen_ext.models.openai import OpenAIChatCompletionClient

import teams
from riskwake_autogen import internals, parts

pytestmark = pytest.mark.anyio


async def test_every_private_attribute_exists():
    cast = teams.Cast()
    team, agent = teams.round_robin(cast), cast.agent("a")
    manager = await internals.manager(team)
    container = await internals._handler(team, team._participant_topic_types[0])
    client = OpenAIChatCompletionClient(model="gpt-4o", api_key="none")
    owners = [team, team._runtime, manager, container, agent, agent.model_context, client]
    known = {name for owner in [*owners, StaticWorkbench([])] for name in dir(owner)}

    code = "\n".join(
        line for line in inspect.getsource(internals).splitlines() if "import" not in line
    )
    used = set(re.findall(r'[."](_[a-z_]+)', code))
    assert len(used) > 15
    assert used - known == set()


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
