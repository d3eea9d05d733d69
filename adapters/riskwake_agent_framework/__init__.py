"""riskwake for Microsoft Agent Framework. docs/agent-framework.md says how it works."""

from typing import Any

from agent_framework import BaseAgent, Workflow

from riskwake.adapter import Examination, Watcher
from riskwake.replay.views import watcher_of
from riskwake_agent_framework.app import repair, watched
from riskwake_agent_framework.examine import examine


class AgentFrameworkAdapter:
    watcher_of, repair = staticmethod(watcher_of), staticmethod(repair)

    def accepts(self, target: object) -> bool:
        return isinstance(target, BaseAgent | Workflow)

    def watch(self, target: Any, watcher: Watcher) -> Any:
        return watched(target, watcher)

    def examine(self, target: Any) -> Examination:
        return examine(target)


adapter = AgentFrameworkAdapter()
