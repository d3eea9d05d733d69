"""What an app keeps out of its traces and checkpoints, and so out of our steps."""

import dataclasses
from collections.abc import Callable, Mapping, Set
from typing import Any

from langgraph.channels import UntrackedValue
from langgraph.pregel import Pregel
from langgraph.types import Command

from riskwake.replay.hiding import hidden_in, masked
from riskwake_langgraph.internals import RETURN, Graph


def hidden_channels(graph: Graph) -> set[str]:
    """Those that are never saved, or that a schema hides, here or in any subgraph."""
    hidden: set[str] = set()
    for each in (graph, *(subgraph for _, subgraph in graph.get_subgraphs(recurse=True))):
        if isinstance(each, Pregel):
            hidden.update(
                k for k, kind in each.channels.items() if isinstance(kind, UntrackedValue)
            )
            hidden |= hidden_in(getattr(getattr(each, "builder", None), "schemas", ()))
    return hidden


def masked_input(input: Any, hidden: Set[str]) -> Any:
    if isinstance(input, Command):
        return dataclasses.replace(input, update=masked(input.update, hidden))
    return masked(input, hidden)


def as_traced(updates: dict[str, Any], process: Callable[[Any], Any] | None) -> Mapping[str, Any]:
    """A node's updates, after its `TracePolicy`. One that raises shows nothing."""
    if process is None:
        return updates
    try:
        if bare := updates.keys() & {RETURN, "__root__"}:  # the node returned no dict
            return dict.fromkeys(bare, process(updates[min(bare)]))
        traced = process(dict(updates))
    except Exception:
        return {}
    return traced if isinstance(traced, Mapping) else {}
