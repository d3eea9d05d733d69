"""A chat model's name, and its logprobs."""

from collections.abc import Mapping
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage

from riskwake.adapter import Signals
from riskwake.replay.model_call import read_logprobs
from riskwake_langgraph import internals


def model_name(model: BaseChatModel) -> str:
    fields = vars(model)  # pydantic makes a failing getattr slow
    names = map(fields.get, ("model_name", "model", "model_id", "deployment_name"))
    return next((name for name in names if name and isinstance(name, str)), type(model).__name__)


def has_logprobs_flag(model: BaseChatModel, kwargs: Mapping[str, Any]) -> bool:
    """OpenAI's Responses API has none, and LangChain drops the logprobs in its replies."""
    return "logprobs" in vars(model) and not internals.uses_responses_api(model, kwargs)


def signals_of(message: BaseMessage) -> Signals | None:
    logprobs = message.response_metadata.get("logprobs")
    return read_logprobs(logprobs) if logprobs else None
