"""OpenTelemetry's GenAI conventions, under their old names and their new."""

from typing import Any

from riskwake.formats.dialects import calls, chat, events, exchange, logprobs, values
from riskwake.formats.dialects.exchange import Reply, Request
from riskwake.formats.dialects.observation import Message
from riskwake.formats.dialects.parts import Call
from riskwake.formats.dialects.values import first, mapping
from riskwake.formats.otlp.span import Attributes, Span

OPERATION = "gen_ai.operation.name"
_MODEL_OPERATIONS = ("chat", "text_completion", "generate_content", "completion", "responses")
_ADK = "gcp.vertex.agent."  # where Google's Agent Development Kit puts content
PROMPTS = (events.INPUT, "gen_ai.prompt", "llm.prompts", f"{_ADK}llm_request")
REPLIES = (
    events.OUTPUT,
    "gen_ai.completion",
    "llm.completions",
    f"{_ADK}llm_response",
    "gen_ai.output",
)
_ARGUMENTS = (
    "gen_ai.tool.call.arguments",
    f"{_ADK}tool_call_args",
    "gen_ai.retrieval.query.text",
    "gen_ai.tool.args",
    "tool_arguments",
)
_RESULTS = (
    "gen_ai.tool.call.result",
    f"{_ADK}tool_response",
    "gen_ai.retrieval.documents",
    "gen_ai.output",
    "tool_response",
)
_OTHER_OPERATIONS = ("execute_tool", "retrieval", "invoke_agent", "invoke_workflow", "create_agent")
_OF_A_CALL = (
    *(events.INPUT, events.OUTPUT, "gen_ai.response.id", "gen_ai.response.finish_reasons"),
    *("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
)


def read(span: Span) -> dict[str, Any]:
    """The fields of an Observation."""
    has_events = span.events or "events" in span.attributes
    attributes = events.with_events(span) if has_events else span.attributes
    if f"{_ADK}llm_request" in attributes:  # which writes `{}` for what is switched off
        attributes = {k: v for k, v in attributes.items() if v != "{}" or not k.startswith(_ADK)}
    agent = values.name(first(attributes, "gen_ai.agent.name", "agent_name"))
    operation = _operation(attributes)
    if operation in ("execute_tool", "retrieval"):
        return {"agent": agent} | _tool(span.name, attributes)
    if operation in _MODEL_OPERATIONS:
        return {"agent": agent} | _model(attributes)
    if operation == "invoke_agent":
        agent = agent or values.name(span.name.removeprefix("invoke_agent"))
        return _model(attributes, last_words=True) | {
            "role": "agent",
            "agent": agent,
            "relayed": (),
        }
    if operation == "invoke_workflow":
        return {"task": calls.request_in(_request(attributes)[1].turns)}
    return {"agent": agent}


def read_log(log: Span) -> dict[str, Any]:
    """One piece of what its parent span's call was given, or said."""
    if log.name == events.EVALUATION and log.events:
        return {"role": "log"}
    if not log.parent_id.strip("0"):
        return {"role": "log", "unread": (f"a `{values.name(log.name)}` log names no span",)}
    return _model(events.with_events(log)) | {"role": "log"}


def usage(attributes: Attributes) -> dict[str, Any]:
    given = first(attributes, "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens")
    made = first(attributes, "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens")
    return {} if given is None and made is None else {"input_tokens": given, "output_tokens": made}


def _operation(attributes: Attributes) -> Any:
    """The oldest conventions name none, and some libraries have names of their own."""
    named = first(attributes, OPERATION, "llm.request.type")
    if named in _MODEL_OPERATIONS or named in _OTHER_OPERATIONS or "embed" in str(named):
        return named
    if named is None and first(attributes, "gen_ai.tool.name", "gen_ai.tool.call.id"):
        return "execute_tool"
    # Hosts that follow later conventions may put the model's name on every span.
    is_old = named is None and "gen_ai.provider.name" not in attributes
    is_call = is_old or first(attributes, *_OF_A_CALL) is not None
    return "chat" if is_call and "gen_ai.request.model" in attributes else named


def _model(attributes: Attributes, *, last_words: bool = False) -> dict[str, Any]:
    asked_in, request = _request(attributes)
    said_in, output = messages_in(attributes, REPLIES)
    reply = exchange.reply(output)
    turns = [t for t in reply.turns if t.role != "tool"][-1:] if last_words else reply.turns
    if turns and (reasons := values.items(attributes.get("gen_ai.response.finish_reasons"))):
        error = turns[0].error or chat.ending({"finish_reason": reasons[0]})
        turns = [turns[0]._replace(error=error), *turns[1:]]
    return calls.model(
        request,
        Reply(turns, attributes.get("gen_ai.response.id"), usage(attributes)),
        (asked_in, said_in),
        name=first(attributes, "gen_ai.request.model", "gen_ai.response.model"),
        signals=logprobs.signals_in(output),
    )


def _request(attributes: Attributes) -> tuple[str, Request]:
    key, given = messages_in(attributes, PROMPTS)
    turns, tools = exchange.request(given)
    told = exchange.instructions(first(attributes, "gen_ai.system_instructions", "system_prompt"))
    tools = tools or attributes.get("gen_ai.tool.definitions")
    if not tools and "llm.request.functions.0.name" in attributes:
        tools = values.numbered(attributes, "llm.request.functions")
    return key, Request([*told, *turns], tools)


def messages_in(attributes: Attributes, keys: tuple[str, ...]) -> tuple[str, Any]:
    """Under the first of these keys that has any: whole, or flattened into numbered ones."""
    for key in keys:
        if (whole := attributes.get(key)) is not None:
            return key, whole
    for key in keys[1:3]:
        if listed := [mapping(each) for each in values.numbered(attributes, key)]:
            return key, [{**each, "content": chat.decoded(each.get("content"))} for each in listed]
    return keys[0], None


def _tool(span_name: str, attributes: Attributes) -> dict[str, Any]:
    asked = first(attributes, *_ARGUMENTS)
    output = first(attributes, *_RESULTS)
    # Strands tells of a tool in events, as if it were a model.
    if asked is None and (given := exchange.request(attributes.get(events.INPUT)).turns):
        asked = given[0].calls[0].arguments if given[0].calls else given[0].text
    if output is None and (said := exchange.reply(attributes.get(events.OUTPUT)).turns):
        output = said[0].text
    name = first(attributes, "gen_ai.tool.name", "tool_name")
    if name is None and OPERATION in attributes:
        name = span_name.removeprefix("execute_tool")
    call = Call(name, asked, first(attributes, "gen_ai.tool.call.id", "gen_ai.tool.id"))
    fields = calls.tool(call, output, attributes.get("gen_ai.tool.description"))
    if first(attributes, "gen_ai.tool.status", "tool.status") == "error":
        message: Message = fields["message"]
        fields["message"] = message.replace(error="error")
    return fields
