"""Where in a prompt the correction and the request for confidence go.

The request must be valid for every provider, and a tool loop's prompt must only grow at its end,
or the provider's prompt cache is missed and its signed thinking blocks are void.
"""

import re
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple
from weakref import WeakKeyDictionary

from riskwake.monitor.live.recorder import Recorder
from riskwake.replay.chat_request import ChatRequest, Message, Reading, joined
from riskwake.replay.provider_tools import stores_prompt
from riskwake.risk.elicit import confidence_request
from riskwake.util.lru import LRU

# These accept a user turn after a tool result, and are trained to distrust orders inside one.
_TAKES_USER_AFTER_TOOL = re.compile(r"claude|^gpt-\d|^o\d")
_MAX_LOOP_REPLIES = 1024


class _Earlier(NamedTuple):
    """A reply to a prompt with notes, which asked for tools."""

    correction: str | None
    request: str | None
    thinking: Any


_earlier: WeakKeyDictionary[Recorder, LRU[list[_Earlier]]] = WeakKeyDictionary()
"""By the id of the call, which some clients give to every call."""


class Notes(Generic[Message]):
    """The `prompt` with the notes in it, or else the `instructions` that carry them."""

    def __init__(
        self,
        recorder: Recorder,
        agent: str,
        chat: ChatRequest[Message, Any],
        correction: str | None,
        request: str | None,
    ) -> None:
        self._chat, self._correction, self._request = chat, correction, request
        self._replies = _earlier.setdefault(recorder, LRU(_MAX_LOOP_REPLIES))
        self._key = f"{agent}\0{bool(correction)}\0{bool(request)}\0"
        self.prompt = list(chat.prompt)
        self.instructions: str | None = None
        if stores_prompt(chat):
            self.instructions = joined(correction, request)
            return
        end = self._start_of_loop()
        if request and chat.marks_cache and end and chat.role(self.prompt[0]) in ("system", "user"):
            # Only text that is the same in every turn leaves a breakpoint's prefix intact.
            self.prompt[0] = chat.annotated(self.prompt[0], None, confidence_request(()))
            request = None
        if correction or request:
            self.prompt[:end] = self._noted(self.prompt[:end], request and self._request)

    def answered(self, reading: Reading) -> None:
        """So that the next call of this tool loop finds the notes where they were."""
        if reading.tool_calls and (call_id := reading.tool_calls[0].id):
            earlier = _Earlier(self._correction, self._request, reading.thinking)
            key = self._key + call_id
            self._replies.put(key, [*(self._replies.get(key) or ()), earlier])

    def _start_of_loop(self) -> int:
        """Where the replies begin that saw these notes. They get their thinking blocks back."""
        chat, start = self._chat, len(self.prompt)
        unmatched: dict[str, list[_Earlier]] = {}
        for index in reversed(range(start)):
            message = self.prompt[index]
            if chat.role(message) == "tool":
                continue
            key = f"{self._key}{chat.call_id(message)}"
            if not unmatched.setdefault(key, list(self._replies.get(key) or ())):
                break
            earlier = unmatched[key].pop()
            start, self._correction, self._request = index, earlier.correction, earlier.request
            if earlier.thinking:
                self.prompt[index] = chat.with_thinking(message, earlier.thinking)
        return start

    def _noted(self, prompt: Sequence[Message], request: str | None) -> list[Message]:
        """With the notes as late as they may be."""
        chat, end = self._chat, len(prompt)
        while end and chat.role(prompt[end - 1]) == "prefill":
            end -= 1
        role = chat.role(prompt[end - 1]) if end else None
        note = joined(self._correction, request)
        if role == "user":  # some models refuse two user turns in a row
            last = chat.annotated(prompt[end - 1], self._correction, request)
        elif role == "tool" and not _TAKES_USER_AFTER_TOOL.search(chat.model):
            last = chat.annotated(prompt[end - 1], None, note)
        else:
            return [*prompt[:end], chat.user_message(note), *prompt[end:]]
        return [*prompt[: end - 1], last, *prompt[end:]]
