"""riskwake for LangGraph. docs/architecture.md says how it observes and rolls back."""

from typing import Any

from langgraph.pregel import Pregel

from riskwake.adapter import Examination, Watcher
from riskwake_langgraph.examine import examine
from riskwake_langgraph.graph import watched


class LangGraphAdapter:
    def accepts(self, target: object) -> bool:
        return isinstance(target, Pregel)

    def watch(self, target: Any, watcher: Watcher) -> Any:
        return watched(target, watcher)

    def examine(self, target: Any) -> Examination:
        return examine(target)


adapter = LangGraphAdapter()
