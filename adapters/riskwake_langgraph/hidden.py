"""What an app keeps out of its traces and checkpoints, and so out of our steps."""

import dataclasses
from collections.abc import Callable, Mapping, Set
from contextlib import suppress
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.channels import UntrackedValue
from langgraph.pregel import Pregel
from langgraph.types import Command

from riskwake.replay.hiding import HIDDEN, hidden_in, masked
from riskwake_langgraph.frames import Writes
from riskwake_langgraph.messages import as_messages


def hidden_channels(graph: Pregel[Any, Any, Any, Any]) -> set[str]:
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


class TracedUpdates:
    """What may be shown of a node's updates, after its `TracePolicy` has had its say."""

    def __init__(
        self, writes: Writes, process: Callable[[Any], Any] | None, hidden: Set[str]
    ) -> None:
        self._written, self._hidden = dict(writes), hidden
        self._traced = self._written if process is None else _processed(self._written, process)

    def value(self, channel: str) -> Any:
        return HIDDEN if channel in self._hidden else self._traced.get(channel, HIDDEN)

    def message(self, channel: str, message: BaseMessage) -> BaseMessage | None:
        """None if it was left out, or cannot be told from the others."""
        if (traced := self.value(channel)) is self._written[channel]:
            return message
        before, after = as_messages(channel, self._written[channel]), as_messages(channel, traced)
        if traced is HIDDEN or len(before) != len(after) or message not in before:
            return None
        return after[before.index(message)]


def _processed(written: dict[str, Any], process: Callable[[Any], Any]) -> Mapping[str, Any]:
    with suppress(Exception):  # a policy that fails shows nothing
        for channel in written.keys() & {"__return__", "__root__"}:  # it returned no dict
            return {channel: process(written[channel])}
        return dict(process(dict(written)))
    return {}
