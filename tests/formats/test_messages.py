"""Each provider's messages, and the trajectories that are made of them."""

import json
import os
import random
from contextlib import suppress
from pathlib import Path

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    messages_to_dict,
)
from mangling import mangled
from traffic import Trace

from riskwake.formats.dialects import chat
from riskwake.formats.files import read_recordings
from riskwake.formats.span_file import recordings_of
from riskwake.model.errors import InputError

RULES, ASK, FOUND, REPLY, ITEM = "Be brief.", "Any nails?", "no shelf", "None.", {"item": "nail"}
TOOL = {"name": "find", "description": "Finds."}
LANGCHAIN = [
    SystemMessage(RULES),
    HumanMessage(ASK),
    AIMessage("", tool_calls=[{"name": "find", "args": ITEM, "id": "c"}]),
    ToolMessage(FOUND, tool_call_id="c", status="error"),
    AIMessage([{"type": "reasoning", "reasoning": "Hm."}, {"type": "text", "text": REPLY}]),
]


def says(role, *parts, key="content"):
    return {"role": role, key: list(parts)}


# Each is a request and its response. The tool fails, where the shape can say so.
EXCHANGES = {
    "Anthropic": (
        {
            "system": [{"type": "text", "text": RULES}],
            "tools": [TOOL],
            "messages": [
                {"role": "user", "content": ASK},
                says(
                    "assistant",
                    {"type": "thinking", "thinking": "Hm.", "signature": "s"},
                    {"type": "tool_use", "id": "c", "name": "find", "input": ITEM},
                ),
                says(
                    "user",
                    {"type": "tool_result", "tool_use_id": "c", "is_error": True}
                    | {"content": [{"type": "text", "text": FOUND}]},
                ),
            ],
        },
        {"type": "message", "stop_reason": "end_turn"}
        | says("assistant", {"type": "text", "text": REPLY}),
    ),
    "Bedrock": (
        {
            "system": [{"text": RULES}],
            "toolConfig": {"tools": [{"toolSpec": TOOL}]},
            "messages": [
                says("user", {"text": ASK}, {"cachePoint": {"type": "default"}}),
                says("assistant", {"toolUse": {"toolUseId": "c", "name": "find", "input": ITEM}}),
                says(
                    "user",
                    {
                        "toolResult": {
                            "toolUseId": "c",
                            "status": "error",
                            "content": [{"text": FOUND}],
                        }
                    },
                ),
            ],
        },
        {"output": {"message": says("assistant", {"text": REPLY})}, "stopReason": "end_turn"},
    ),
    "Gemini": (
        {
            "systemInstruction": {"parts": [{"text": RULES}]},
            "tools": [{"functionDeclarations": [TOOL]}],
            "contents": [
                says("user", {"text": ASK, "function_call": None}, key="parts"),
                says(
                    "model",
                    {"text": "Hm.", "thought": True},
                    {"functionCall": {"name": "find", "args": ITEM}},
                    key="parts",
                ),
                says(
                    "user",
                    {"functionResponse": {"name": "find", "response": {"error": FOUND}}},
                    key="parts",
                ),
            ],
        },
        {"candidates": [{"content": says("model", {"text": REPLY}, key="parts")}]},
    ),
    "Responses": (
        {
            "instructions": RULES,
            "tools": [{"type": "function", **TOOL}],
            "input": [
                {"type": "message"} | says("user", {"type": "input_text", "text": ASK}),
                {"type": "reasoning", "summary": []},
                {
                    "type": "function_call",
                    "id": "f",
                    "call_id": "c",
                    "name": "find",
                    "arguments": json.dumps(ITEM),
                },
                {"type": "function_call_output", "call_id": "c", "output": FOUND},
            ],
        },
        {
            "output": [
                {"type": "reasoning"},
                says("assistant", {"type": "output_text", "text": REPLY}),
            ]
        },
    ),
    "Vercel": (
        {
            "system": RULES,
            "messages": [
                says("user", {"type": "text", "text": ASK}),
                says(
                    "assistant",
                    {"type": "tool-call", "toolCallId": "c", "toolName": "find", "input": ITEM},
                ),
                says(
                    "tool",
                    {
                        "type": "tool-result",
                        "toolCallId": "c",
                        "output": {"type": "error-text", "value": FOUND},
                    },
                ),
            ],
        },
        {"text": REPLY, "finishReason": "stop"},
    ),
    **{
        f"LangChain's {name}": ({"messages": dump(LANGCHAIN[:-1])}, dump(LANGCHAIN[-1:])[0])
        for name, dump in {
            "dumpd": dumpd,
            "messages_to_dict": messages_to_dict,
            "model_dump": lambda messages: [each.model_dump() for each in messages],
        }.items()
    },
}
COMMAND = {"command": "find nail"}
WHOLE = {
    "Vercel's UI": [
        says("user", {"type": "text", "text": ASK}, key="parts"),
        says(
            "assistant",
            {"type": "step-start"},
            {
                "type": "tool-find",
                "toolCallId": "c",
                "state": "output-error",
                "input": ITEM,
                "errorText": FOUND,
            },
            {"type": "text", "text": REPLY},
            key="parts",
        ),
    ],
    "AutoGen": [
        {"type": "TextMessage", "source": "user", "content": ASK},
        {
            "type": "ToolCallRequestEvent",
            "source": "a",
            "content": [{"id": "c", "name": "find", "arguments": json.dumps(ITEM)}],
        },
        {
            "type": "ToolCallExecutionEvent",
            "source": "a",
            "content": [{"call_id": "c", "name": "find", "content": FOUND}],
        },
        {"type": "TextMessage", "source": "a", "content": REPLY},
    ],
    "ATIF": {
        "schema_version": "ATIF-v1.7",
        "agent": {"name": "a", "tool_definitions": [{"type": "function", "function": TOOL}]},
        "steps": [
            {"source": "system", "message": RULES},
            {"source": "user", "message": [{"type": "text", "text": ASK}]},
            {
                "source": "agent",
                "message": "",
                "tool_calls": [{"tool_call_id": "c", "function_name": "find", "arguments": ITEM}],
                "observation": {"results": [{"content": FOUND}]},
            },
            {"source": "agent", "message": REPLY, "metrics": {"logprobs": [-1, -3]}},
        ],
    },
    "SWE-agent, with commands in its text": {
        "trajectory": [],
        "history": [
            {"role": "system", "content": RULES},
            {"role": "user", "content": "An example.", "is_demo": True},
            {"role": "user", "content": ASK},
            {"role": "assistant", "content": "", "action": "find nail\n"},
            {"role": "user", "content": FOUND},
            {"role": "assistant", "content": REPLY},
        ],
    },
}


def read(*documents):
    Path("log.json").write_text("\n".join(map(json.dumps, documents)))
    return list(read_recordings(Path("log.json")))


def assert_is_the_run(recording):
    asks, result, answer = recording.steps[-3:]
    (call,) = asks.tool_calls
    assert (recording.run.task, asks.content, answer.content) == (ASK, "", REPLY)
    assert (call.name, result.kind, result.answers) == ("find", "tool", call)
    assert call.arguments in (ITEM, COMMAND)
    assert FOUND in result.content
    assert [edge.parent for edge in result.edges] == [asks.id]


@pytest.mark.parametrize("shape", EXCHANGES)
def test_a_logged_request_with_its_response(shape, caplog):
    request, response = EXCHANGES[shape]
    logs = read(request | {"response": response}, {"request": request, "response": response})
    for recording in logs:
        assert_is_the_run(recording)
        assert len(recording.steps) == 4
        assert bool(recording.steps[2].error) == (shape not in ("Gemini", "Responses"))
        (agent,) = recording.run.agents
        assert agent.instructions == RULES
        assert [dict(tool) for tool in agent.tools] == [TOOL] * ("tool" in str(list(request)))
    assert (len(logs), caplog.messages) == (2, [])


@pytest.mark.parametrize("shape", EXCHANGES)
def test_the_same_shapes_in_a_span(shape, caplog):
    request, response = EXCHANGES[shape]
    trace = Trace()
    held = {"input.value": json.dumps(request), "output.value": json.dumps(response)}
    trace.span({"openinference.span.kind": "LLM", **held})
    ((run, (step,)),) = [(each.run, each.steps) for each in recordings_of(trace.spans)]
    assert (run.task, run.agents[0].instructions, step.content) == (ASK, RULES, REPLY)
    assert step.earlier_turns


@pytest.mark.parametrize("shape", WHOLE)
def test_a_whole_conversation(shape, caplog):
    (recording,) = read(WHOLE[shape])
    assert_is_the_run(recording)
    assert (len(recording.steps), caplog.messages) == (4, [])


def test_mini_swe_agents_commands_are_calls_of_its_shell():
    said = [["user", ASK], ["assistant", "Look.\n```bash\nls\n```"], ["user", FOUND]]
    messages = [{"role": role, "content": text} for role, text in said]
    (recording,) = read({"trajectory_format": "mini-swe-agent-1", "info": {}, "messages": messages})
    assert recording.steps[-1].answers.signature == 'bash({"command": "ls"})'


@pytest.mark.parametrize(
    "data",
    [
        [{"document": "terms.pdf"}, {"image": {"width": 3}}],
        [{"type": "document", "source": "terms.pdf", "content": "No refunds."}],
        [{"type": "source", "title": "Terms"}],
    ],
)
def test_a_tools_data_that_looks_like_parts_is_kept(data):
    assert json.loads(chat.turns({"role": "tool", "content": data})[0].text) == data


def test_unknown_roles_and_nameless_calls_fail_no_file():
    nameless = {"role": "Critic", "tool_calls": [{"function": {"name": None, "arguments": "{"}}]}
    (recording,) = read([nameless, {"role": "observation", "content": "?"}])
    assert [(s.kind, s.agent) for s in recording.steps] == [("agent", "Critic"), ("tool", "tool")]
    assert recording.steps[1].answers.arguments == "{"


@pytest.mark.parametrize(
    ("response", "error"),
    [
        ({"choices": [{"message": {"content": "A"}, "finish_reason": "length"}]}, "Truncated"),
        ({"choices": [{"message": {"content": None, "refusal": "No."}}]}, "Refusal"),
        (
            AIMessage("", invalid_tool_calls=[{"name": "f", "args": "{"}]).model_dump(),
            "InvalidToolCall",
        ),
    ],
)
def test_a_reply_that_is_not_whole_is_an_error(response, error):
    (recording,) = read({"messages": [["user", ASK]], "response": response})
    assert recording.steps[-1].error == error


def test_messages_one_a_line_are_a_run_for_each_thread():
    lines = [{"role": "user", "content": text, "thread_id": text[0]} for text in ("a1", "b1", "a2")]
    threads = {r.run.conversation_id: [s.content for s in r.steps] for r in read(*lines)}
    assert threads == {"a": ["a1", "a2"], "b": ["b1"]}


def test_a_part_that_is_not_understood_is_said_once_and_counted(caplog):
    odd = says("assistant", {"type": "hologram", "frames": "Hello"})
    assert [r.steps[0].content for r in read([odd], [odd, odd])] == ["[hologram]"] * 2
    assert caplog.messages == [
        "not understood, 3 times: `messages` holds a part of the type 'hologram'"
    ]


def test_mangled_messages_are_read_or_refused():
    rng, runs = random.Random(0), 0
    logs = [*WHOLE.values(), *(asked | {"response": said} for asked, said in EXCHANGES.values())]
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", 60)) * 5):
        with suppress(InputError):
            runs += len(read(mangled(mangled(rng.choice(logs), rng), rng)))
    assert runs > 100
