"""One call of an AutoGen model client, in the terms of riskwake's sampling loop."""

from dataclasses import replace
from typing import Any

from autogen_core.models import (
    AssistantMessage,
    CreateResult,
    FunctionExecutionResultMessage,
    LLMMessage,
    SystemMessage,
    UserMessage,
)

from riskwake.replay.chat_request import ChatRequest, Reading, Removals, Role, joined, without_tags
from riskwake.replay.classes import is_a
from riskwake.replay.sampling import Sample, Sampling, only_observes
from riskwake_autogen import internals
from riskwake_autogen.intercept import Invoked
from riskwake_autogen.messages import reading_of
from riskwake_autogen.scope import Scope


def model_name(client: object) -> str:
    client = _behind_caches(client)
    name = internals.client_options(client).get("model") or getattr(client, "model", None)
    return name if isinstance(name, str) else type(client).__name__


def _behind_caches(client: Any) -> Any:
    return _behind_caches(client.client) if is_a(client, "ChatCompletionCache") else client


class Request(ChatRequest[LLMMessage, CreateResult]):
    def __init__(self, here: Scope, invoked: Invoked, *, streamed: bool) -> None:
        client, call = _behind_caches(invoked.owner), invoked.kwargs
        options = {**internals.client_options(client), **(call.get("extra_create_args") or {})}
        tools = [*call.get("tools", ()), *(options.get("tools") or ())]
        super().__init__(
            prompt=invoked.argument(0, "messages"),
            model=model_name(client),
            endpoint="" if only_observes(here.recorder) else internals.client_endpoint(client),
            options={**call, **options, "tools": tools},
            streamed=streamed,
            takes_logprobs_flag=not streamed and "logprobs" not in options,
        )
        self._here, self._invoked, self._fresh, self._innermost = here, invoked, False, client
        # AutoGen's own agents prompt with messages, which are steps already.
        self._own_words = here.parent is not None and not here.parent.frame.resumable

    def sampling(self, *, makes_step: bool) -> Sampling[LLMMessage, CreateResult]:
        here, authors = self._here, self._here.attempt.authors
        return Sampling(
            here.recorder,
            here.agent,
            self,
            edges=here.edges() if makes_step else None,
            senders={s: authors[s] for s in here.tails if authors.get(s, here.agent) != here.agent},
            input=self.text(self.prompt[-1]) if self.prompt and self._own_words else None,
            is_news=here.attempt.is_news,
            on_step=lambda step, reply: here.adopt(step),
        )

    def delegates_to(self, sampling: Sampling[Any, Any], invoked: Invoked) -> Invoked:
        """A client that calls another makes one step, under the other's provider's rules."""
        if _behind_caches(invoked.owner) is not _behind_caches(self._innermost):
            with self._here.recorder.observing():
                sampling.delegates_to(Request(self._here, invoked, streamed=self.streamed))
        return self._routed(invoked)

    def invocation(self, sample: Sample[LLMMessage, CreateResult]) -> Invoked:
        invoked, prompt, self._fresh = self._invoked, sample.prompt, sample.fresh
        if sample.instructions:
            prompt = [SystemMessage(content=sample.instructions), *prompt]
        if sample.logprobs:
            extra = {**(invoked.kwargs.get("extra_create_args") or {}), "logprobs": True}
            invoked = replace(invoked, kwargs={**invoked.kwargs, "extra_create_args": extra})
        if prompt is not self.prompt:
            invoked = invoked.with_argument(0, "messages", prompt)
        return self._routed(invoked)

    def _routed(self, invoked: Invoked) -> Invoked:
        """A call of this client or of one that it wraps, led past a cache that must not answer."""
        client = self._innermost = invoked.owner
        if self._fresh and (inner := _behind_caches(client)) is not client:
            return replace(
                invoked, owner=inner, method=getattr(type(inner), invoked.method.__name__)
            )
        return invoked

    def role(self, message: LLMMessage) -> Role:
        if isinstance(message, AssistantMessage):
            return "prefill" if self._own_words and message is self.prompt[-1] else "assistant"
        if isinstance(message, FunctionExecutionResultMessage):
            return "tool"
        return "system" if isinstance(message, SystemMessage) else "user"

    def text(self, message: LLMMessage) -> str:
        if isinstance(message, FunctionExecutionResultMessage):
            return joined(*(result.content for result in message.content))
        parts = [message.content] if isinstance(message.content, str) else message.content
        return joined(*(part for part in parts if isinstance(part, str)))

    def call_id(self, message: LLMMessage) -> str | None:
        if isinstance(message, AssistantMessage) and not isinstance(message.content, str):
            return next((call.id for call in message.content), None)
        return None

    def user_message(self, text: str) -> LLMMessage:
        return UserMessage(content=text, source="user")

    def annotated(self, message: Any, before: str | None, after: str | None) -> Any:
        content = message.content
        if isinstance(content, str):
            content = joined(before, content, after)
        elif isinstance(message, FunctionExecutionResultMessage):
            content = [*content[:-1], self.annotated(content[-1], before, after)]
        else:
            content = [*content, joined(before, after)]
        return message.model_copy(update={"content": content})

    def read(self, reply: CreateResult) -> Reading:
        # AutoGen's scripted client calls every reply cached.
        cached = reply.cached and not is_a(self._innermost, "ReplayChatCompletionClient")
        return reading_of(reply, streamed=self.streamed, cached=cached)

    def cleaned(self, reply: CreateResult, removals: Removals) -> CreateResult:
        if not removals.tags:
            return reply
        if isinstance(reply.content, str):
            return reply.model_copy(update={"content": without_tags([reply.content])[0]})
        return reply.model_copy(update={"thought": without_tags([reply.thought or ""])[0] or None})

    def admit(self, tool: str) -> None:
        self._here.guard(tool, None, nature="at_provider")
