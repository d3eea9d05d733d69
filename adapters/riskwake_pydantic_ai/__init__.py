"""riskwake for Pydantic AI, on its public hooks. docs/pydantic-ai.md says what they can reach."""

from typing import Any

from pydantic_ai.agent import AbstractAgent

from riskwake.adapter import Examination, Watcher
from riskwake_pydantic_ai.agent import WatchedAgent, repair
from riskwake_pydantic_ai.examine import examine


class PydanticAIAdapter:
    repair = staticmethod(repair)

    def accepts(self, target: object) -> bool:
        return isinstance(target, AbstractAgent)

    def watch(self, target: Any, watcher: Watcher) -> Any:
        return WatchedAgent(target.wrapped if isinstance(target, WatchedAgent) else target, watcher)

    def watcher_of(self, target: Any) -> Watcher | None:
        return target.watcher if isinstance(target, WatchedAgent) else None

    def examine(self, target: Any) -> Examination:
        watcher = self.watcher_of(target)
        return examine(target, watcher.settings if watcher else None)


adapter = PydanticAIAdapter()
