"""What CrewAI's two instrumentations say of crews, tasks and agents."""

from typing import Any

from riskwake.formats.dialects import exchange, values
from riskwake.formats.dialects.observation import Message
from riskwake.formats.dialects.values import first, items, mapping, parsed
from riskwake.formats.otlp.span import Span

_TASKS = ("crew_tasks", "crewai.crew.tasks")
KEYS = (*_TASKS, "crewai.task.description", "crewai.agent.role")


def is_task(span: Span) -> bool:
    """As OpenInference records one."""
    return span.name.endswith("._execute_core")


def read(span: Span) -> dict[str, Any]:
    """The fields of an Observation."""
    attributes = span.attributes
    if tasks := items(parsed(first(attributes, *_TASKS))):
        return {"task": values.text(mapping(tasks[0]).get("description"))}
    if role := attributes.get("crewai.agent.role"):  # inside its task, which has the answer
        told = exchange.instructions(attributes.get("crewai.agent.backstory"))
        spec = exchange.spec_of(told, attributes.get("crewai.agent.tools"))
        return {"agent": values.name(role), "spec": spec}
    output = first(attributes, "output.value", "traceloop.entity.output")
    result = mapping(parsed(output)) if is_task(span) else {}
    agent = first(attributes, "graph.node.id", "crewai.task.agent") or result.get("agent")
    return {
        "role": "agent",
        "agent": values.name(agent or span.name.removesuffix("._execute_core")),
        "task": values.text(attributes.get("crewai.task.description", result.get("description"))),
        "message": Message(content=values.text(result.get("raw", output))),
    }
