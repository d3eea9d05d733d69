"""Apps on the usual libraries are repaired with only their own tools declared."""

import asyncio

import pytest
from deepagents import create_deep_agent
from deepagents.backends import FilesystemBackend
from graphs import Scripted, calling, chain, from_the_start, recovering, run
from langchain.agents import create_agent
from langchain_core.messages import ToolMessage
from langchain_core.tools import StructuredTool
from langchain_mcp_adapters.tools import load_mcp_tools
from langgraph_supervisor import create_supervisor
from langgraph_swarm import create_handoff_tool, create_swarm
from mcp.server.fastmcp import FastMCP
from mcp.shared.memory import create_connected_server_and_client_session
from mcp.types import ToolAnnotations
from one_store import one_store  # noqa: F401
from strictness import no_faults  # noqa: F401

import riskwake
from riskwake.testing import fail_first

ASK = {"messages": "Pay my bill."}


def rehearsing(app, **recovery):
    return recovering(app, fail_first(), policy=from_the_start, **recovery)


def taking(*calls):
    """A model that makes each call whose result it has not seen, and then answers."""

    def script(prompt):
        answered = {message.name for message in prompt if isinstance(message, ToolMessage)}
        left = [(name, arguments) for name, arguments in calls if name not in answered]
        return calling(left[0][0], **left[0][1]) if left else "done"

    return Scripted(script=script)


def supervised(pay):
    clerk = create_agent(taking(("pay", {"amount": 5})), [pay], name="clerk")
    return create_supervisor([clerk], model=taking(("transfer_to_clerk", {}))).compile()


def swarming(pay):
    hand_off = create_handoff_tool(agent_name="clerk")
    desk = create_agent(taking(("transfer_to_clerk", {})), [hand_off], name="desk")
    clerk = create_agent(taking(("pay", {"amount": 5})), [pay], name="clerk")
    return create_swarm([desk, clerk], default_active_agent="desk").compile()


def deep(pay, **options):
    clerk = {"name": "clerk", "description": "Pays.", "system_prompt": "Pay.", "tools": [pay]}
    model = taking(
        ("write_file", {"file_path": "/bill.txt", "content": "5"}),
        ("read_file", {"file_path": "/bill.txt"}),
        ("task", {"description": "Pay 5.", "subagent_type": "clerk"}),
    )
    subagents = [clerk | {"model": taking(("pay", {"amount": 5}))}]
    return create_deep_agent(model, subagents=subagents, **options)


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    def pay(amount: int):
        """Pays."""
        paid.append(amount)
        return "receipt"

    return pay


@pytest.mark.filterwarnings("ignore:.*create_react_agent")
@pytest.mark.parametrize("build", [supervised, swarming, deep])
def test_a_frameworks_own_tools_need_no_declaration(build, pay, paid):
    _, report = run(rehearsing(build(pay), tools={"pay": "once"}), ASK)
    rollback, effects = report.attempts[0].rollback, report.attempts[1].effects
    assert (report.recovered, paid, rollback.barriers, rollback.redo[0]) == (True, [5], (), 1)
    assert [(effect.tool, effect.action) for effect in effects] == [("pay", "replayed")]


@pytest.mark.filterwarnings("ignore:.*create_react_agent")
@pytest.mark.parametrize("build", [supervised, swarming, deep])
def test_nor_for_a_late_repair(build, pay, paid):
    options = {"late": True, "tools": {"pay": "once"}, "policy": from_the_start}
    _, report = run(recovering(build(pay), check=None, **options), ASK)
    with riskwake.capture() as reports:
        riskwake.repair(recovering(build(pay), lambda i, o: True, **options), report.run_id)
    assert (reports[0].recovered, paid) == (True, [5])


def test_a_file_tool_that_writes_to_a_disk_is_a_barrier(pay, tmp_path):
    app = deep(pay, backend=FilesystemBackend(root_dir=tmp_path, virtual_mode=True))
    _, report = run(rehearsing(app, tools={"pay": "once"}), ASK)
    assert [barrier.name for barrier in report.attempts[0].rollback.barriers] == ["write_file"]


def calls_of(name, tools, inner=None):
    made = []
    tool = StructuredTool.from_function(lambda: made.append(name), name=name, description="Acts.")

    def act(state):
        if inner:
            recovering(chain(lambda_named("idle")), tools=inner).invoke({})
        return {"log": [tool.invoke({})]}

    _, report = run(rehearsing(chain(act), tools=tools))
    return len(made), report.recovered


def lambda_named(name):
    def node(state):
        return {}

    node.__name__ = name
    return node


@pytest.mark.parametrize(
    ("tools", "expected"),
    [
        ({"get_*": "repeat"}, (2, True)),
        ({"GET_*": "repeat"}, (1, False)),
        ({"get_*": "repeat", "get_paid": "once"}, (1, True)),
        ({"*": "once", "get_*": "repeat"}, (2, True)),
        ({"get_*": "repeat", "*paid": "once"}, (1, True)),
    ],
)
def test_an_exact_name_wins_then_the_closest_pattern_then_the_more_careful(tools, expected):
    assert calls_of("get_paid", tools) == expected


def test_an_inner_apps_pattern_frees_none_of_the_outers_tools():
    assert calls_of("get_paid", {}, inner={"get_*": "repeat"}) == (1, False)


@pytest.mark.parametrize("trusted", [False, True])
def test_an_mcp_servers_read_only_hint_is_trusted_only_on_request(trusted):
    server = FastMCP("shop")

    @server.tool(annotations=ToolAnnotations(readOnlyHint=True))
    def price() -> int:
        """Looks the price up."""
        return 5

    async def ask():
        async with create_connected_server_and_client_session(server) as session:
            agent = create_agent(taking(("price", {})), await load_mcp_tools(session))
            await rehearsing(agent, trust_read_only_hints=trusted).ainvoke(ASK)

    with riskwake.capture() as reports:
        asyncio.run(ask())
    fixes = [barrier.fix for barrier in reports[0].attempts[0].rollback.barriers]
    assert ["trust_read_only_hints" in fix for fix in fixes] == ([] if trusted else [True])
