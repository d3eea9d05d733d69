"""One call of a LangChain chat model, in the terms of riskwake's sampling loop."""

from collections.abc import Sequence
from typing import Any, cast

from langchain_core.caches import BaseCache
from langchain_core.globals import get_llm_cache
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_core.outputs import ChatResult

from riskwake.adapter import Step
from riskwake.replay.chat_request import ChatRequest, Reading, Removals, Role, joined
from riskwake.replay.sampling import Sample, Sampling, only_observes
from riskwake_langgraph import internals
from riskwake_langgraph.guard import Guard
from riskwake_langgraph.logprobs import has_logprobs_flag, model_name, signals_of
from riskwake_langgraph.replies import blocks_of, is_thinking, reading_of, text_of, untagged
from riskwake_langgraph.turn import Turn

_ENDPOINT = ("openai_api_base", "azure_endpoint", "deployment_name", "base_url", "endpoint")
_ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function"), "tool"),
    "assistant": "assistant",
}
_RECENT = 8


class Request(ChatRequest[BaseMessage, ChatResult]):
    def __init__(
        self,
        turn: Turn,
        model: BaseChatModel,
        prompt: Sequence[BaseMessage],
        kwargs: dict[str, Any],
        *,
        streams: bool,
    ) -> None:
        super().__init__(
            prompt=prompt,
            model=str(kwargs.get("model") or model_name(model)),
            options=vars(model) | kwargs,
        )
        self.turn, self._model, self._kwargs = turn, model, kwargs
        self.has_cache = isinstance(model.cache, BaseCache) or (
            model.cache is not False and get_llm_cache() is not None
        )
        origin = f"{type(model).__module__} {self.model} {self.options.get('provider')}".lower()
        self._signs = "anthropic" in origin or "claude" in origin
        if not only_observes(turn.recorder):
            self._examine(model, streams)

    @property
    def _has_logprobs(self) -> bool:
        return not internals.streams_events(self._model, **self._kwargs)

    def _examine(self, model: BaseChatModel, streams: bool) -> None:
        """What matters only if the call may be changed or made again."""
        options, ends = self.options, (*self.prompt[:1], *self.prompt[-_RECENT:])
        blocks = [block for message in ends for block in blocks_of(message)]
        self.endpoint = str([options.get(key) for key in _ENDPOINT])
        self.streamed = streams or internals.will_stream(model, **self._kwargs)
        self.responses_api = internals.uses_responses_api(model, self._kwargs)
        self.takes_logprobs_flag = (
            self._has_logprobs
            and has_logprobs_flag(model, self._kwargs)
            and not options.get("logprobs")
        )
        asked = options.get("thinking") not in (None, False, {"type": "disabled"})
        self.thinks = self._signs and (asked or any(map(is_thinking, blocks)))
        self.marks_cache = any(
            isinstance(part, dict) and (part.get("cache_control") or part.get("cachePoint"))
            for part in (options, *blocks)
        ) or bool(options.get("prompt_cache_options"))

    def sampling(self) -> Sampling[BaseMessage, ChatResult]:
        turn, prompt, provenance = self.turn, self.prompt, self.turn.tracker.provenance
        edges = turn.edges(provenance.edges(turn.agent, prompt), for_model=True)
        asks_confidence = "confidence" in turn.recorder.settings.signals
        return Sampling(
            turn.recorder,
            turn.agent,
            self,
            edges=edges,
            senders=provenance.senders(turn.agent, edges) if asks_confidence else None,
            input=self.text(prompt[-1]) if prompt and not provenance.source(prompt[-1]) else None,
            is_news=turn.tracker.is_news,
            on_step=self._adopt,
        )

    def made_within(self, outer: Sampling[Any, Any]) -> None:
        """A model that calls another makes one step, under the other's provider's rules."""
        cast(Request, outer.chat)._signs |= self._signs
        outer.delegates_to(self)

    def _adopt(self, step: Step, reply: ChatResult | None) -> None:
        self.turn.adopt(step, reply.generations[0].message if reply else None)

    def arguments(self, sample: Sample[BaseMessage, ChatResult]) -> tuple[Any, dict[str, Any]]:
        """The prompt and the keyword arguments to send."""
        prompt, kwargs = sample.prompt, self._kwargs
        if sample.logprobs:
            kwargs = {**kwargs, "logprobs": True}
        if sample.instructions and self.responses_api:
            instructions = joined(self.options.get("instructions"), sample.instructions)
            kwargs = {**kwargs, "instructions": instructions}
        elif sample.instructions:
            prompt = [SystemMessage(sample.instructions), *prompt]
        return list(prompt), kwargs  # some clients change the list that they are given

    def role(self, message: BaseMessage) -> Role:
        if isinstance(message, SystemMessage):
            return "system"
        if isinstance(message, AIMessage):
            return "prefill" if self._is_prefill(message) else "assistant"
        return _ROLES.get(vars(message).get("role", message.type), "user")

    def _is_prefill(self, message: AIMessage) -> bool:
        """Where agents share their messages, a prompt often ends in another agent's reply."""
        if message is not self.prompt[-1] or message.response_metadata:
            return False
        return "prefix" in message.additional_kwargs or not self.turn.tracker.provenance.source(
            message
        )

    def text(self, message: BaseMessage) -> str:
        return text_of(message)

    def call_id(self, message: BaseMessage) -> str | None:
        calls = message.tool_calls if isinstance(message, AIMessage) else None
        return calls[0]["id"] if calls else None

    def user_message(self, text: str) -> BaseMessage:
        return HumanMessage(text)

    def annotated(self, message: BaseMessage, before: str | None, after: str | None) -> BaseMessage:
        if isinstance(message.content, str):
            return message.model_copy(update={"content": joined(before, message.content, after)})
        note = {"type": "text", "text": joined(before, after)}
        return message.model_copy(update={"content": [*message.content, note]})

    def with_thinking(self, message: BaseMessage, thinking: Any) -> BaseMessage:
        blocks = [block for block in blocks_of(message) if not is_thinking(block)]
        for index, block in thinking:
            blocks.insert(index, block)
        return message.model_copy(update={"content": blocks})

    def read(self, reply: ChatResult) -> Reading:
        message = reply.generations[0].message
        blocks = enumerate(blocks_of(message)) if self._signs else ()
        usage = getattr(message, "usage_metadata", None) or {}
        logprobs = message.response_metadata.get("logprobs") and self._has_logprobs
        return reading_of(
            message,
            signals=signals_of(message) if logprobs else None,
            cached=self.has_cache and usage.get("total_cost") == 0,  # how LangChain marks a hit
            thinking=[(index, block) for index, block in blocks if is_thinking(block)],
        )

    def cleaned(self, reply: ChatResult, removals: Removals) -> ChatResult:
        generations = []
        for generation in reply.generations:
            message = self.cleaned_message(generation.message, removals)
            changes = {"message": message, "text": self.text(message)}
            generations.append(generation.model_copy(update=changes))
        return reply.model_copy(update={"generations": generations})

    def cleaned_message(self, message: BaseMessage, removals: Removals) -> Any:
        content, metadata = message.content, message.response_metadata
        if removals.tags:
            content = untagged(content)
        if removals.thinking and self._signs and isinstance(content, list):
            content = [block for block in content if not is_thinking(block)]
        if removals.logprobs and metadata.get("logprobs"):  # they would swell each checkpoint
            metadata = {**metadata, "logprobs": None}
            if self.streamed and "done" not in metadata:  # unasked, only Ollama streams the key
                del metadata["logprobs"]
        if content is message.content and metadata is message.response_metadata:
            return message
        return message.model_copy(update={"content": content, "response_metadata": metadata})

    def admit(self, tool: str) -> None:
        Guard(self.turn, "tools", tool, nature="at_provider")
