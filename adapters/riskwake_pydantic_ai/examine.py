"""What can be told of an agent without running it."""

import inspect
from collections.abc import Iterator
from typing import Any

import pydantic_ai
from pydantic_ai import FunctionToolset, TextOutput, ToolOutput
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import HandleDeferredToolCalls
from pydantic_ai.models import Model

from riskwake.adapter import Examination
from riskwake_pydantic_ai.invocation import name_of
from riskwake_pydantic_ai.request import has_logprobs_flag
from riskwake_pydantic_ai.tools import agents_in, nature_of, tools_of, toolsets_of, unwatched_agents

TESTED_VERSIONS = ("2.82.0",)


def examine(root: AbstractAgent[Any, Any], settings: Any) -> Examination:
    agents = [root]
    for agent in agents:
        inside = (inner for tool in tools_of(agent).values() for inner in agents_in(tool))
        agents += [inner for inner in inside if all(inner is not known for known in agents)]
    tools = {name: tool for agent in agents for name, tool in tools_of(agent).items()}
    functions = {name for agent in agents for name in _output_functions(agent.output_type)}
    natures = {name: nature_of(tool.tool_def) for name, tool in tools.items()}
    asked = settings is not None and "logprobs" in settings.signals
    notes = {note for agent in agents for note in _notes_on(agent)}
    if settings and settings.recover:
        held = "" if settings.holds else ' So is `run_stream`, without stream="hold".'
        notes.add(f"A call through `iter` is only observed.{held}")
    return Examination(
        framework=f"pydantic-ai {pydantic_ai.__version__}",
        tested=pydantic_ai.__version__ in TESTED_VERSIONS,
        settings=settings,
        nodes=sorted(set(map(name_of, agents))),
        tools=sorted({*tools, *functions}),
        natures={name: nature for name, nature in natures.items() if nature},
        models=dict(_logprobs(agent, asked) for agent in agents if agent.model is not None),
        notes=sorted(notes),
    )


def _output_functions(output: Any) -> Iterator[str]:
    if isinstance(output, list | tuple):
        for choice in output:
            yield from _output_functions(choice)
    elif isinstance(output, ToolOutput | TextOutput):
        inner = output.output if isinstance(output, ToolOutput) else output.output_function
        yield from _output_functions(inner)
    elif inspect.isroutine(output):
        yield output.__name__


def _logprobs(agent: Any, asked: bool) -> tuple[str, bool]:
    """The name of its model, and whether that will give them."""
    model, settings = agent.model, getattr(agent, "model_settings", None)
    given = dict(settings) if isinstance(settings, dict) else {}
    if isinstance(model, Model):
        name, has_flag = model.model_name, has_logprobs_flag(model)
        given = {**(model.settings or {}), **given}
    else:
        name, has_flag = model, model.startswith("openai")
    return name, has_flag and bool(given.get("openai_logprobs", asked))


def _notes_on(agent: AbstractAgent[Any, Any]) -> Iterator[str]:
    for toolset in toolsets_of(agent):
        if not isinstance(toolset, FunctionToolset):
            yield f"The tools of a {type(toolset).__name__} cannot be seen until it runs."
    for tool in tools_of(agent):
        for inner in unwatched_agents(agent, tool):
            yield (
                f"{tool} makes an agent, whose tools cannot be guarded unless it is watched."
                if inner == tool
                else f"{tool} runs {inner}, which is not watched, so its tools cannot be guarded."
            )
    capabilities: list[Any] = []
    agent.root_capability.apply(capabilities.append)
    if any(isinstance(each, HandleDeferredToolCalls) for each in capabilities):
        yield f"Once {name_of(agent)} has a deferred call answered in a run, that is only observed."
