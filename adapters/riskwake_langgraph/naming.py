"""The metadata, tags and ids that a call's config gives its run."""

import re
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.utils.uuid import uuid7
from langsmith.run_helpers import get_current_run_tree

# The frameworks' own bookkeeping, and credentials, which a server may pass on from its request.
_NOT_KEPT = re.compile(
    r"^(_|lc_|ls_|langgraph_|checkpoint_|riskwake_|(thread|task|run)_id$)"
    r"|secret|password|cookie|authorization|(^|[-_]|api)(key|token|auth)($|[-_])",
    re.IGNORECASE,
)


def with_run_id(config: RunnableConfig | None, effective: RunnableConfig) -> RunnableConfig:
    """LangChain would make up an id later, and tracers would know the run by that one."""
    return {**(config or {}), "run_id": effective.get("run_id") or uuid7()}


def names_of(config: RunnableConfig, run_id: object) -> dict[str, Any]:
    """Arguments for `Watcher.open`. Agent Server has its run's id in the metadata."""
    given = config.get("metadata") or {}
    tags = [tag for tag in config.get("tags") or () if not re.match(r"\w+:step:", tag)]
    metadata = {"tags": ",".join(tags), "run_name": config.get("run_name")}
    metadata |= {key: value for key, value in given.items() if not _NOT_KEPT.search(str(key))}
    traced = get_current_run_tree()
    ids = run_id, given.get("run_id"), traced and traced.trace_id
    return {"metadata": metadata, "external_ids": ids}
