"""The metadata, tags and ids that a call's config gives its run."""

import re
from typing import Any

from langchain_core.runnables import RunnableConfig
from langsmith.run_helpers import get_current_run_tree

_BOOKKEEPING = re.compile(r"_|lc_|ls_|langgraph_|checkpoint_|riskwake_|(thread|task|run)_id$", re.I)
_CREDENTIAL = re.compile(
    r"secret|password|cookie|credential|authorization|token$|(^|[-_]|api)(key|token|auth)($|[-_])",
    re.IGNORECASE,
)


def is_credential(name: str) -> bool:
    """A server may pass one on from its request."""
    return _CREDENTIAL.search(name) is not None


def with_run_id(config: RunnableConfig | None, effective: RunnableConfig) -> RunnableConfig:
    """LangChain would make up an id later, and tracers would know the run by that one."""
    from langchain_core.utils.uuid import uuid7  # callbacks.py serves versions that have none

    return {**(config or {}), "run_id": effective.get("run_id") or uuid7()}


def names_of(config: RunnableConfig, run_id: object) -> dict[str, Any]:
    """Arguments for `Watcher.open`. Agent Server has its run's id in the metadata."""
    given = config.get("metadata") or {}
    tags = [tag for tag in config.get("tags") or () if not re.match(r"\w+:step:", tag)]
    metadata = {"tags": ",".join(tags), "run_name": config.get("run_name")}
    for key, value in given.items():
        if not (_BOOKKEEPING.match(str(key)) or is_credential(str(key))):
            metadata[key] = value
    traced = get_current_run_tree()
    ids = run_id, given.get("run_id"), traced and traced.trace_id
    return {"metadata": metadata, "external_ids": ids}
