"""Counts the tokens that a check spends on LangChain's models."""

from contextvars import ContextVar
from typing import Any, cast

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook

from riskwake.replay.scope import spending


class _Counter(BaseCallbackHandler):
    run_inline = True

    def get(self) -> "_Counter | None":
        """All that LangChain asks of a context variable."""
        return None if spending.get() is None else self

    def on_llm_end(self, response: LLMResult, **details: Any) -> None:
        if (spent := spending.get()) is not None:
            for first, *_ in filter(None, response.generations):
                usage = getattr(getattr(first, "message", None), "usage_metadata", None) or {}
                spent.add(first, usage.get("total_tokens", 0))


def install() -> None:
    register_configure_hook(cast(ContextVar[Any], _Counter()), inheritable=True)
