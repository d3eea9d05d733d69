"""Steps and runs as span attributes: the GenAI conventions, and `riskwake.*` for the rest.

Decoding reads attributes only. Links repeat the edges for other tools, but an SDK keeps just 128.
"""

import json
from collections.abc import Mapping
from typing import Any

from riskwake.model.assessment import Assessment
from riskwake.model.run import Run
from riskwake.model.step import Edge, Signals, Step, ToolCall

RUN_ID = "riskwake.run.id"
RUN_STARTED = "riskwake.run.started_ns"
RUN_RECORD = "riskwake.run.record"
STEP_ID = "riskwake.step.id"
APP = "riskwake.app"
PROFILE_ID = "riskwake.profile.id"
FEEDBACK = "riskwake.feedback"
LABEL = "riskwake.label"
REVIEW = "riskwake.review"
ATTENTION = "riskwake.attention"
FINDINGS = "riskwake.findings"

_STEP_FIELDS = {
    "id": STEP_ID,
    "order": "riskwake.step.order",
    "kind": "riskwake.step.kind",
    "attempt": "riskwake.step.attempt",
    "carried": "riskwake.step.carried",
    "sourced": "riskwake.step.sourced",
    "earlier_turns": "riskwake.step.earlier_turns",
    "input": "riskwake.step.input",
    "error": "error.type",
    "model": "gen_ai.request.model",
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
}
_SCORES = {
    name: f"riskwake.{name}"
    for name in Assessment.model_fields
    if name not in ("id", "agent", "kind", "findings")
}
_RARE_FLAGS = (_STEP_FIELDS["sourced"], _STEP_FIELDS["earlier_turns"], _SCORES["unusual"])
_UNREPORTED = -1.0  # an attribute's array cannot hold a null


def step_span_name(step: Step) -> str:
    return f"{_operation(step)} {step.agent}"


def _operation(step: Step) -> str:
    return {"agent": "invoke_agent", "tool": "execute_tool", "user": "user_turn"}[step.kind]


def workflow_attributes(run: Run) -> dict[str, Any]:
    """What the root span starts with, for samplers."""
    return {
        "gen_ai.operation.name": "invoke_workflow",
        "gen_ai.agent.name": run.app,
        "gen_ai.workflow.name": run.app,  # for backends on conventions up to 1.41
    }


def run_attributes(run: Run) -> dict[str, Any]:
    """Those of the run's root span."""
    return _present(
        {
            **workflow_attributes(run),
            "error.type": run.outcome.source if run.outcome and not run.outcome.success else None,
            "riskwake.run.status": run.status,
            "riskwake.run.success": run.outcome and run.outcome.success,
            "riskwake.run.score": run.outcome and run.outcome.score,
            "riskwake.run.attempts": len(run.attempts),
            "riskwake.run.recovered": run.recovered,
            "riskwake.run_risk": run.risk,
            RUN_RECORD: run.model_dump_json(exclude_defaults=True),
            **_identity(run),
        }
    )


def step_attributes(run: Run, step: Step, assessment: Assessment) -> dict[str, Any]:
    """An SDK that runs out of room drops the oldest first, so what matters most comes last."""
    attributes: dict[str, Any] = (
        _tool_attributes(step) if step.kind == "tool" else {"gen_ai.agent.name": step.agent}
    )
    if step.tool_calls or (step.content is not None and step.kind != "tool"):
        attributes["gen_ai.output.messages"] = _encode_message(step)
    if step.answers is not None:
        attributes["riskwake.step.answers"] = step.answers.model_dump_json()
    if step.signals is not None:
        attributes["riskwake.step.signals"] = step.signals.model_dump_json(exclude_none=True)
    if assessment.findings:
        found = [finding.model_dump(exclude_none=True) for finding in assessment.findings]
        attributes[FINDINGS] = json.dumps(found, ensure_ascii=False)
    if step.edges:
        attributes["riskwake.edge.parents"] = [edge.parent for edge in step.edges]
        attributes["riskwake.edge.evidence"] = [edge.evidence for edge in step.edges]
        attributes["riskwake.edge.acceptance"] = [
            _UNREPORTED if edge.acceptance is None else edge.acceptance for edge in step.edges
        ]
    attributes["gen_ai.operation.name"] = _operation(step)
    for fields, keys in ((vars(assessment), _SCORES), (vars(step), _STEP_FIELDS)):
        attributes |= {key: fields[name] for name, key in keys.items()}
    for key in _RARE_FLAGS:  # each attribute costs the app's SDK some microseconds
        if not attributes[key]:
            del attributes[key]
    return _present(attributes | _identity(run))


def link_attributes(edge: Edge) -> dict[str, Any]:
    attributes: dict[str, Any] = {"riskwake.edge.evidence": edge.evidence}
    if edge.acceptance is not None:
        attributes["riskwake.edge.acceptance"] = edge.acceptance
    return attributes


def decode_step(
    attributes: Mapping[str, Any], started_ns: int | None, ended_ns: int | None
) -> Step:
    fields = {name: attributes[key] for name, key in _STEP_FIELDS.items() if key in attributes}
    if fields.get("kind") == "tool":
        fields["agent"] = attributes["gen_ai.tool.name"]
        fields["content"] = attributes.get("gen_ai.tool.call.result")
    else:
        fields["agent"] = attributes["gen_ai.agent.name"]
    if messages := attributes.get("gen_ai.output.messages"):
        parts = json.loads(messages)[0]["parts"]
        fields["content"] = next((p["content"] for p in parts if p["type"] == "text"), None)
        fields["tool_calls"] = [part for part in parts if part["type"] == "tool_call"]
    if answers := attributes.get("riskwake.step.answers"):
        fields["answers"] = ToolCall.model_validate_json(answers)
    if signals := attributes.get("riskwake.step.signals"):
        fields["signals"] = Signals.model_validate_json(signals)
    columns = (
        attributes.get(f"riskwake.edge.{c}", ()) for c in ("parents", "evidence", "acceptance")
    )
    edges = tuple(
        Edge(parent=parent, evidence=evidence, acceptance=None if share < 0 else share)
        for parent, evidence, share in zip(*columns, strict=True)
    )
    return Step(**fields, edges=edges, started_ns=started_ns, ended_ns=ended_ns)


def decode_assessment(attributes: Mapping[str, Any], step: Step) -> Assessment:
    scores = {name: attributes[key] for name, key in _SCORES.items() if key in attributes}
    scores["findings"] = json.loads(attributes.get(FINDINGS, "[]"))
    return Assessment(**{"parents": (), **scores}, id=step.id, agent=step.agent, kind=step.kind)


def _identity(run: Run) -> dict[str, Any]:
    return {
        "gen_ai.conversation.id": run.conversation_id,
        PROFILE_ID: run.profile_id,
        APP: run.app,
        RUN_STARTED: run.started_ns and str(run.started_ns),  # a backend may round a number
        RUN_ID: run.id,
    }


def _tool_attributes(step: Step) -> dict[str, Any]:
    call = step.answers or ToolCall(name=step.agent)
    return {
        "gen_ai.tool.name": step.agent,
        "gen_ai.tool.call.id": call.id,
        "gen_ai.tool.call.arguments": None
        if call.arguments is None
        else json.dumps(call.arguments),
        "gen_ai.tool.call.result": step.content,
    }


def _encode_message(step: Step) -> str:
    parts: list[dict[str, Any]] = []
    if step.content is not None:
        parts.append({"type": "text", "content": step.content})
    parts += [{"type": "tool_call", **call.model_dump(mode="json")} for call in step.tool_calls]
    finish = "error" if step.error else "tool_call" if step.tool_calls else "stop"
    role = "assistant" if step.kind == "agent" else step.kind
    return json.dumps([{"role": role, "parts": parts, "finish_reason": finish}], ensure_ascii=False)


def _present(attributes: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in attributes.items() if value is not None}
