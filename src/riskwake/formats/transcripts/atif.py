"""The Agent Trajectory Interchange Format, which Harbor writes."""

from collections.abc import Iterator, Mapping
from typing import Any

from riskwake.formats.dialects import chat, exchange, logprobs, parts, values
from riskwake.formats.dialects.parts import Call, Turn
from riskwake.formats.dialects.values import items, mapping
from riskwake.formats.transcripts.steps import Conversation, digest


def recognises(record: Mapping[str, Any]) -> bool:
    return "steps" in record and str(record.get("schema_version")).startswith("ATIF")


def runs(record: Mapping[str, Any], file: str) -> Iterator[dict[str, Any]]:
    agent, conversation = mapping(record.get("agent")), Conversation()
    for step in map(mapping, items(record.get("steps"))):
        is_agent = step.get("source") == "agent"
        message = {
            "role": "assistant" if is_agent else step.get("source"),
            "name": agent.get("name") if is_agent else None,
            "content": step.get("message"),
            "tool_calls": step.get("tool_calls"),
        }
        model = values.name(step.get("model_name") or agent.get("model_name"))
        conversation.add(chat.turns(message), "steps", model=model, **_metrics(step))
        results = map(mapping, items(mapping(step.get("observation")).get("results")))
        conversation.add(map(_result, results), "steps")
    names = (values.name(record.get(key)) for key in ("trajectory_id", "session_id"))
    yield {
        **conversation.run(agent.get("tool_definitions")),
        "run_id": f"atif/{digest(record)}",  # a session's id is shared by its sub-agents
        "system": "/".join(str(agent[key]) for key in ("name", "model_name") if agent.get(key)),
        "external_ids": [name for name in names if name],
    }
    for inner in items(record.get("subagent_trajectories")):
        yield from runs(mapping(inner), file)


def _metrics(step: Mapping[str, Any]) -> dict[str, Any]:
    metrics = mapping(step.get("metrics"))
    signals = logprobs.read_logprobs([{"logprob": each} for each in items(metrics.get("logprobs"))])
    known = signals.model_dump(exclude_none=True, exclude={"tokens"}) if signals else {}
    return known | exchange.token_counts(metrics)


def _result(result: Mapping[str, Any]) -> Turn:
    said = result.get("content")
    text = parts.result_text(result.get("subagent_trajectory_ref") if said is None else said)
    return Turn("tool", text, answers=Call(id=result.get("source_call_id")))
