"""What each of a run's agents was told, gathered once from all its spans."""

from collections.abc import Collection, Iterable, Mapping

from riskwake.formats.dialects.exchange import MAX_TOOLS
from riskwake.formats.dialects.observation import Observation
from riskwake.formats.foreign.tree import Placed
from riskwake.model.run import AgentSpec, ToolSpec

MAX_AGENTS = 32


def agents_of(
    placed: Iterable[Placed], spans: Iterable[Observation], speakers: Collection[str]
) -> tuple[AgentSpec, ...]:
    """An agent's first instructions stand. A model's span knows better than those around it."""
    specs: Mapping[str | None, AgentSpec] = {span.key: span.spec for span in spans if span.spec}
    told = [each for each in placed if each.span.spec or each.span.spec_from]
    told.sort(key=lambda each: (each.span.role != "model", each.span.started_ns, each.span.key))
    instructions: dict[str, str | None] = {}
    tools: dict[str, dict[str, ToolSpec]] = {}
    for span, _, agent in told:
        if agent in speakers and (spec := span.spec or specs.get(span.spec_from)):
            instructions[agent] = instructions.get(agent) or spec.instructions
            for tool in spec.tools:
                tools.setdefault(agent, {}).setdefault(tool.name, tool)
    return tuple(
        AgentSpec(agent=name, instructions=text, tools=[*tools.get(name, {}).values()][:MAX_TOOLS])
        for name, text in list(instructions.items())[:MAX_AGENTS]
    )
