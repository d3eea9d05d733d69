"""The hook on a chat model's whole reply."""

from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatResult

from riskwake.replay.sampling import Sampling
from riskwake_langgraph.intercept import Interception, Result
from riskwake_langgraph.request import Request
from riskwake_langgraph.turn import current_turn


def on_model(
    model: BaseChatModel, /, messages: Any, *args: Any, **kwargs: Any
) -> Interception | None:
    if (turn := current_turn()) is None:
        return None
    with turn.recorder.observing():
        request = Request(turn, model, messages, kwargs, streams=False)
        if turn.sampling is None:
            return _generate(model, args, request, request.sampling())
        request.made_within(turn.sampling)
    return None


def _generate(
    model: BaseChatModel,
    args: tuple[Any, ...],
    request: Request,
    sampling: Sampling[BaseMessage, ChatResult],
) -> Interception:
    try:
        for sample in sampling:
            prompt, kwargs = request.arguments(sample)
            target = _Uncached(model) if sample.fresh and request.has_cache else model
            with sample, request.turn.running(sampling=sampling):
                sample.reply = (yield (target, prompt, *args), kwargs).unwrap()
    except BaseException as error:  # a StopIteration could not leave a generator
        return Result(error=error)
    return Result(sampling.reply)


class _Uncached:
    """The model without its cache. A copy would keep any change of its state from the app."""

    cache = False

    def __init__(self, model: BaseChatModel) -> None:
        self._model = model

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)
