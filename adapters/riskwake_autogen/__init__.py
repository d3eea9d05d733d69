"""riskwake for AutoGen AgentChat. docs/autogen.md says how it observes and rolls back."""

from typing import Any

from autogen_agentchat.agents import BaseChatAgent
from autogen_agentchat.teams import BaseGroupChat

from riskwake.adapter import Examination, Watcher
from riskwake.replay.views import watcher_of
from riskwake_autogen.app import repair, watched
from riskwake_autogen.examine import examine


class AutoGenAdapter:
    watcher_of, repair = staticmethod(watcher_of), staticmethod(repair)

    def accepts(self, target: object) -> bool:
        return isinstance(target, BaseGroupChat | BaseChatAgent)

    def watch(self, target: Any, watcher: Watcher) -> Any:
        return watched(target, watcher)

    def examine(self, target: Any) -> Examination:
        return examine(target)


adapter = AutoGenAdapter()
