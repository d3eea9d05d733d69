"""riskwake for LangGraph. docs/architecture.md says how it observes and rolls back."""

from typing import Any

from langgraph.pregel import Pregel

from riskwake.adapter import Examination, Watcher
from riskwake_langgraph.examine import examine
from riskwake_langgraph.graph import watched, watcher_of
from riskwake_langgraph.late import repair


class LangGraphAdapter:
    watcher_of, repair = staticmethod(watcher_of), staticmethod(repair)

    def accepts(self, target: object) -> bool:
        return isinstance(target, Pregel)

    def watch(self, target: Any, watcher: Watcher) -> Any:
        return watched(target, watcher)

    def examine(self, target: Any) -> Examination:
        return examine(target)


adapter = LangGraphAdapter()
