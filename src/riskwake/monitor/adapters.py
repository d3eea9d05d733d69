"""Finds the adapter for an app."""

import fnmatch
import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import EntryPoint, EntryPoints, entry_points
from typing import Any, Protocol

from riskwake.model.errors import InputError
from riskwake.monitor.live.watcher import Watcher
from riskwake.monitor.settings import Settings
from riskwake.recover.declarations import Nature
from riskwake.util.extras import needs_extra


@dataclass(kw_only=True)
class Examination:
    """What can be told of an app without running it, for `riskwake doctor`."""

    framework: str
    """Its name and version."""
    tested: bool
    settings: Settings | None
    """None if the app is not watched."""
    nodes: list[str] = field(default_factory=list)
    tools: list[str] = field(default_factory=list)
    natures: dict[str, Nature] = field(default_factory=dict)
    """What can be told of the tools, where anything can."""
    models: dict[str, bool] = field(default_factory=dict)
    """For each model that was found, whether it will give logprobs."""
    obstacle: str | None = None
    """Why it cannot be rolled back, if it cannot."""
    notes: list[str] = field(default_factory=list)


def not_among(declared: Iterable[str], found: Collection[str]) -> list[str]:
    """The declarations that match nothing. A node may be declared by its path."""
    lasts = {name: name.rpartition("/")[2] for name in declared}
    return sorted(
        n for n, last in lasts.items() if last not in found and not fnmatch.filter(found, last)
    )


class Adapter(Protocol):
    """Registered in the entry point group `riskwake.adapters`, under its framework's module."""

    def accepts(self, target: object) -> bool: ...

    def watch(self, target: Any, watcher: Watcher) -> Any:
        """The app, watched: of the same type, and taking the same calls."""
        ...

    def examine(self, target: Any) -> Examination: ...


@cache
def _installed() -> EntryPoints:
    return entry_points(group="riskwake.adapters")


def adapter_for(target: object) -> Adapter:
    installed, unfit = _installed(), []
    # An app of a framework that was never imported cannot exist, so no other framework loads.
    for entry_point in installed:
        if entry_point.name in sys.modules:
            try:
                adapter: Adapter = entry_point.load()
            except (ImportError, AttributeError) as error:
                unfit.append(_unfit(entry_point, error))  # the target may be another's
                continue
            if adapter.accepts(target):
                return adapter
    if unfit:
        raise InputError(" ".join(unfit))
    hint = " Call .compile() on it first." if hasattr(target, "compile") else ""
    raise InputError(
        f"cannot watch a {type(target).__name__}.{hint} riskwake watches compiled LangGraph "
        "graphs, AutoGen teams and agents, Pydantic AI agents, Agent Framework agents and "
        "workflows, and riskwake.Agents() for code without a framework. "
        f"Installed adapters: {', '.join(sorted(installed.names))}."
    )


def _unfit(entry_point: EntryPoint, error: Exception) -> str:
    problem = f"The installed {entry_point.name} does not fit its adapter: {error}."
    if entry_point.dist is None or entry_point.dist.name != "riskwake":
        return problem
    extra = entry_point.module.removeprefix("riskwake_").replace("_", "-")
    return f"{problem} {needs_extra(extra, 'Watching it')}"
