"""What a stream's consumer has been shown. It sees no kept message twice."""

from collections.abc import Iterable, Mapping
from typing import Any

from autogen_agentchat.base import TaskResult
from autogen_agentchat.messages import ThoughtEvent

from riskwake_autogen.streams import is_token


class Transcript:
    def __init__(self) -> None:
        self._shown: list[Any] = []
        self._confirmed = 0
        self._withdrawn: int | None = None
        """The attempt whose notice is owed. It waits until we know which messages go."""
        self._shown_as: dict[str, Any] = {}

    def rewind(self, attempt: int) -> None:
        """Another execution's messages follow, from its beginning."""
        self._confirmed, self._withdrawn = 0, attempt

    def show(
        self, messages: Iterable[Any], tokens: Mapping[str, list[Any]] | None = None
    ) -> list[Any]:
        """Those that are news, after a notice if they replace others, and after their `tokens`."""
        news = []
        for message in messages:
            earlier = self._shown[self._confirmed : self._confirmed + 1]
            if earlier and _same(earlier[0], message):
                self._shown_as[message.id] = earlier[0]
                self._confirmed += 1
                continue
            news += [*self.notice(), *(tokens.get(message.id, ()) if tokens else ()), message]
            if not is_token(message):
                self._shown_as.pop(getattr(message, "id", ""), None)
                self._shown.append(message)
                self._confirmed += 1
        return news

    def notice(self) -> list[ThoughtEvent]:
        """Of a type that every consumer of an AutoGen stream already knows."""
        if self._withdrawn is None:
            return []
        gone = [message.id for message in self._shown[self._confirmed :]]
        del self._shown[self._confirmed :]
        attempt, self._withdrawn = self._withdrawn, None
        return [
            ThoughtEvent(
                source="riskwake",
                content=f"Attempt {attempt} was withdrawn, with its last {len(gone)} message(s).",
                metadata={
                    "riskwake": "withdrawn",
                    "attempt": str(attempt),
                    "message_ids": " ".join(gone),
                },
            )
        ]

    def as_shown(self, result: Any) -> Any:
        """A re-run makes some kept messages afresh; the result has them under their first ids."""
        if not self._shown_as or not isinstance(result, TaskResult):
            return result
        messages = [self._shown_as.get(message.id, message) for message in result.messages]
        return result.model_copy(update={"messages": messages})


def _same(shown: Any, message: Any) -> bool:
    if type(shown) is not type(message):
        return False
    return bool(
        message == shown.model_copy(update={"id": message.id, "created_at": message.created_at})
    )
