"""riskwake for LangGraph. docs/architecture.md says how it observes and rolls back."""

from importlib.metadata import version
from typing import Any

from langgraph.pregel import Pregel

from riskwake.adapter import Adapter, Examination, Watcher


class LangGraphAdapter:
    def __init__(self) -> None:
        """Raises if the private names that it hooks are not as it knows them."""
        from riskwake_langgraph.examine import examine
        from riskwake_langgraph.graph import watched, watcher_of
        from riskwake_langgraph.late import repair

        self._examine, self._watched = examine, watched
        self.watcher_of, self.repair = watcher_of, repair

    def accepts(self, target: object) -> bool:
        return isinstance(target, Pregel)

    def watch(self, target: Any, watcher: Watcher) -> Any:
        return self._watched(target, watcher)

    def examine(self, target: Any) -> Examination:
        return self._examine(target)


def _adapter_that_fits() -> Adapter:
    try:
        return LangGraphAdapter()
    except (ImportError, AttributeError) as misfit:
        if version("langgraph").startswith("0."):
            raise
        from riskwake_langgraph.callbacks_adapter import CallbackAdapter

        return CallbackAdapter(str(misfit))


adapter = _adapter_that_fits()
