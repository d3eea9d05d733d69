"""A stand-in for a model, so that the example runs without a key."""

import asyncio
import re
from collections.abc import AsyncIterator
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult


class CarelessScript(BaseChatModel):
    """Gets the total wrong, which the check notices, and the day, which only a person does."""

    @property
    def _llm_type(self) -> str:
        return "script"

    def _reply(self, messages: list[BaseMessage]) -> str:
        question = messages[-1].text
        corrected = "was rejected" in question
        if "total" in question.lower():
            return f"Your total is {'$73' if corrected else '$173'}, for a teapot and four cups."
        return f"Your order was sent by post on {'Monday' if corrected else 'Friday'}."

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=AIMessage(self._reply(messages)))])

    async def _astream(
        self, messages: list[BaseMessage], *args: Any, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        for word in re.findall(r"\S+\s*", self._reply(messages)):
            await asyncio.sleep(0.1)
            yield ChatGenerationChunk(message=AIMessageChunk(content=word))
