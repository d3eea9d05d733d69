"""The model's replies, kept on disk: a benchmark resumes, and its arms share their luck."""

import json
import threading
from collections import Counter
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import Field

_KEPT = {"content", "response_metadata", "usage_metadata"}


class Samples:
    def __init__(self, path: Path, model: BaseChatModel) -> None:
        self._path, self._model, self._lock = path, model, threading.Lock()
        self._replies: dict[str, Future[dict[str, Any]]] = {}
        for line in path.read_text().splitlines() if path.exists() else ():
            if line.endswith("}]"):  # else an interruption cut it short
                key, reply = json.loads(line)
                self._replies.setdefault(key, Future()).set_result(reply)

    def __len__(self) -> int:
        return len(self._replies)

    def reply(self, key: str, prompt: list[BaseMessage]) -> AIMessage:
        with self._lock:
            is_new = key not in self._replies
            future = self._replies.setdefault(key, Future())
        if is_new:
            try:
                future.set_result(
                    self._model.invoke(prompt, logprobs=True).model_dump(include=_KEPT)
                )
            except Exception as error:
                future.set_exception(error)
            with self._lock, self._path.open("a") as file:
                file.write(f"\n{json.dumps([key, future.result()])}")
        return AIMessage(**future.result())


class Luck(BaseChatModel):
    """One task's model. Each arm that sends a prompt for the nth time gets its nth reply.

    Each arm alone sees independent samples, so this narrows the intervals and biases nothing.
    """

    samples: Any
    task: int
    asked: Counter[str] = Field(default_factory=Counter)

    @property
    def _llm_type(self) -> str:
        return "sampled"

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        key = f"{self.task}|{messages[-1].text}"
        self.asked[key] += 1
        reply = self.samples.reply(f"{key}|{self.asked[key]}", messages)
        return ChatResult(generations=[ChatGeneration(message=reply)])
