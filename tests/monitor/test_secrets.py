"""What `redact`, `content=False` and the app's own marks keep in stays in."""

import asyncio
import base64
import dataclasses
import json
import re
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
from autogen_agentchat.agents import BaseChatAgent
from autogen_agentchat.base import Response
from autogen_agentchat.messages import StructuredMessage
from graphs import Scripted, chain, run
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.channels import UntrackedValue
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, TracePolicy, omit_payload
from pydantic import BaseModel, Field, SecretStr

import riskwake
import riskwake.testing
from riskwake.adapter import as_text
from riskwake.model.assessment import Assessment
from riskwake.model.finding import Finding
from riskwake.model.review import Review
from riskwake.model.run import AgentSpec, Attempt, Effect, Run, ToolSpec
from riskwake.model.step import Step
from riskwake.monitor.privacy import Privacy
from riskwake.util.plain import MAX_TEXT

CARD = "4111111111111111"
TEXT = f'My "card" is:\n{CARD}'
PIECES = st.sampled_from([*"an1u{[: \\\"'\n\t\0é😀", "\\u00e9", "\\x", "\\ud83d"])
AWKWARD = st.lists(PIECES).map("".join)


def redact(text):
    return re.sub(r"\b\d{16}\b", "[card]", text)


def stored():
    assert riskwake.flush()
    return b"".join(file.read_bytes() for file in Path(".riskwake").glob("runs.db*")).decode(
        "latin1"
    )


def say(value, **options):
    with riskwake.watch(riskwake.Agents(), **options).open(value) as agents:
        agents.step("teller", value)
        agents.tool("echo", lambda given: given, value)


@pytest.mark.parametrize(
    "value",
    [
        {"note": TEXT, "n": 1},
        json.dumps({"body": json.dumps([TEXT])}),
        f"it's KeyError({TEXT!r})",
        TEXT.encode(),
        {TEXT: int(CARD)},
        "x" * (MAX_TEXT - 10) + f" {CARD}",
        ["x" * (MAX_TEXT - 14) + f"\n{CARD}", "more"],
    ],
    ids=["dict", "JSON in JSON", "repr", "bytes", "key", "at the cut", "escaped, at the cut"],
)
def test_redact_finds_what_was_escaped_or_cut(value):
    say(value, redact=redact)
    kept = stored()
    assert ("teller" in kept, CARD[:6] in kept) == (True, False)


@given(AWKWARD.map("<{}>".format), st.integers(1, 40))
def test_redact_is_given_each_string_exactly(secret, limit):
    seen = []
    Privacy(redact=lambda text: seen.append(text) or text).text(as_text({"": secret}, 5 + limit))
    assert secret in seen


@given(AWKWARD)
def test_text_with_nothing_to_redact_is_left_as_it_is(text):
    for each in (text, repr(text), json.dumps({"a": [text, 1.50]}, indent=1)):
        assert Privacy(redact=str).text(each) == each


@pytest.mark.parametrize("privacy", [Privacy(redact=redact), Privacy(content=False)])
def test_every_text_of_a_run_is_covered(privacy):
    effects = (Effect(tool="pay", action="executed", arguments={"to": TEXT}),)
    tools = (ToolSpec(name="pay", description=TEXT),)
    whole = Run(
        id="r",
        metadata={"release": "b"} | ({"user": TEXT} if privacy.redact else {}),
        agents=(AgentSpec(agent="a", instructions=TEXT, tools=tools),),
        attempts=(Attempt(review=Review(failure=1, reason=TEXT, advice=TEXT), effects=effects),),
        pending_effects=effects,
    )
    cleaned = privacy.run(whole)
    assert (CARD in cleaned.model_dump_json(), cleaned.metadata["release"]) == (False, "b")


def test_evidence_is_kept_only_where_the_cleaned_step_shows_it():
    numbers = dict.fromkeys(("index", "local", "risk", "run_risk", "propuq"), 0)
    findings = [Finding(rule="r", message="m", evidence=e) for e in (CARD[:9], CARD, "card")]
    scores = Assessment(
        id="s", agent="a", kind="agent", parents=(), signal="", findings=findings, **numbers
    )
    _, cleaned = Privacy(redact=redact).scored(
        Step(id="s", order=0, agent="a", content=TEXT), scores
    )
    assert [finding.evidence for finding in cleaned.findings] == [None, "[card]", "card"]


@pytest.mark.parametrize("private", [{"content": False}, {"redact": redact}])
def test_no_text_reaches_the_log_through_an_exception(caplog, private):
    class Novel(Exception):
        pass

    def check(input, output):
        raise Novel(output) from ValueError(input)

    riskwake.watch(riskwake.Agents(), check=check, **private).run(lambda run, task: task, TEXT)
    assert ("Novel in check" in caplog.text, CARD in caplog.text) == (True, False)


class Model(BaseModel):
    name: str = "visible"
    unprinted: str = Field(CARD, repr=False)
    excluded: Annotated[str, Field(exclude=True)] = CARD
    secret: SecretStr | None = SecretStr(CARD)


@dataclasses.dataclass
class Data:
    name: str = "visible"
    unprinted: str = dataclasses.field(default=CARD, repr=False)


@pytest.mark.parametrize("value", [Model(), {"within": [Data()]}])
def test_hidden_fields_stay_out(value):
    say(value)
    kept = stored()
    assert ("visible" in kept, CARD in kept) == (True, False)


class PydanticState(BaseModel):
    name: str = ""
    token: str = Field("", repr=False)


class UntrackedState(TypedDict):
    name: str
    token: Annotated[str, UntrackedValue]


class SecretState(TypedDict):
    name: str
    token: SecretStr


@pytest.mark.parametrize("state", [PydanticState, UntrackedState, SecretState])
def test_what_a_graphs_state_hides_stays_out(state):
    def refresh(state):
        return {"name": "visible", "token": f"{CARD}-new"}

    result, _ = run(riskwake.watch(chain(refresh, state=state)), {"name": "ann", "token": CARD})
    kept = stored()
    assert (result["token"], "visible" in kept, CARD in kept) == (f"{CARD}-new", True, False)


@pytest.mark.parametrize("state", [PydanticState, UntrackedState])
def test_nor_does_it_show_in_a_declared_nodes_input_or_a_tools_update(state):
    @tool
    def log_in() -> Command:
        """Logs in."""
        return Command(update={"token": f"{CARD}-new"})

    def refresh(state):
        return {**log_in.invoke({}).update, "name": "visible"}

    undone = []
    recover = riskwake.Recovery(
        nodes={"refresh": riskwake.Undo(lambda call, result: undone.append(call.arguments))},
        policy=riskwake.testing.roll_back_to(0),
    )
    graph, check = chain(refresh, state=state), riskwake.testing.fail_first()
    run(riskwake.watch(graph, check=check, recover=recover), {"name": "ann", "token": CARD})
    assert (undone, CARD in stored()) == ([{"name": "ann", "token": CARD}], False)


def test_a_structured_message_of_autogen_keeps_its_hidden_fields():
    class Teller(BaseChatAgent):
        produced_message_types = (StructuredMessage[Model],)

        async def on_messages(self, messages, cancellation_token):
            return Response(chat_message=StructuredMessage[Model](source="teller", content=Model()))

        async def on_reset(self, cancellation_token):
            pass

    recover = riskwake.Recovery(nodes={"teller": "once"})
    app = riskwake.watch(Teller("teller", "Tells."), recover=recover)
    asyncio.run(app.run(task=StructuredMessage[Model](source="user", content=Model())))
    kept = stored()
    assert ("visible" in kept, CARD in kept) == (True, False)


def masking(update):
    return {"messages": [AIMessage(redact(message.text)) for message in update["messages"]]}


@pytest.mark.parametrize(
    ("process", "update", "content"),
    [
        (omit_payload, {"extra": CARD}, "[hidden]"),
        (lambda update: 1 / 0, {"extra": CARD}, "[hidden]"),
        (lambda update: {"extra": update["extra"][:4]}, {"extra": CARD}, "4111"),
        (omit_payload, {"messages": [AIMessage(CARD)]}, None),
        (masking, {"messages": [AIMessage(CARD)]}, "[card]"),
    ],
)
def test_a_trace_policy_holds(process, update, content):
    class State(MessagesState):
        extra: str

    policy = TracePolicy(process_outputs=process)
    graph = StateGraph(State).add_node("vault", lambda state: update, trace_policy=policy)
    _, report = run(riskwake.watch(graph.add_edge(START, "vault").compile()), {"messages": []})
    assert [(step.agent, step.content) for step in report.messages] == [("vault", content)]


def test_an_undo_still_gets_a_hidden_argument():
    @tool
    def book(card: Model) -> str:
        """Books."""
        return "booked"

    def clerk(state):
        return {
            "extra": book.invoke({"card": Model()})
            + Scripted(script=lambda _: "!").invoke("?").text
        }

    undone = []
    undo = riskwake.Undo(lambda call, result: undone.append(call.arguments["card"]["unprinted"]))
    recover = riskwake.Recovery(tools={"book": undo}, policy=riskwake.testing.roll_back_to(0))
    run(riskwake.watch(chain(clerk), check=riskwake.testing.fail_first(), recover=recover))
    assert (undone, CARD in stored()) == ([CARD], False)


PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 3000).decode()
NOISE = PNG[12:]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (f"See ![](data:image/png;base64,{PNG[:900]}) here", "See ![]([image]) here"),
        (PNG, "[image]"),
        (
            {"media_type": "image/png", "data": NOISE},
            '{"media_type": "image/png", "data": "[image]"}',
        ),
        ({"base64": NOISE}, '{"base64": "[file]"}'),
        ([bytes(2048)], '["[2,048 bytes]"]'),
        ({"data": "ACGT" * 100}, json.dumps({"data": "ACGT" * 100})),
    ],
    ids=range(6),
)
def test_binary_data_becomes_a_placeholder(value, text):
    assert as_text(value) == text
