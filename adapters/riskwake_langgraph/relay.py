"""Passes one execution's stream on, so that the consumer ends up with the result that stands."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage, BaseMessageChunk, RemoveMessage

from riskwake_langgraph.chunks import Chunk, ChunkFormat
from riskwake_langgraph.events import EventRelay
from riskwake_langgraph.frames import Frame
from riskwake_langgraph.internals import Task
from riskwake_langgraph.transcript import Archive, Sources

_SAID = ("messages", "updates", "custom")


class Withdrawn(NamedTuple):
    """A task of the root graph whose work no longer counts."""

    frame: Frame
    written: dict[str, list[str]]
    """By channel, the ids of the messages that it added."""
    kept: list[Frame]
    """Its descendants that are kept."""
    kept_ids: set[str]
    """Of the messages that those wrote."""


class Relay:
    """`holds`: nothing passes until it is decided which execution stands."""

    def __init__(
        self,
        format: ChunkFormat,
        holds: bool,
        events: EventRelay | None,
        earlier: "Relay | None" = None,
    ) -> None:
        self.attempt, self.holds, self._format = 0, holds, format
        self.sources: Sources = Sources(earlier.sources if earlier else None)
        self._archive: Archive[Chunk] = earlier._archive if earlier else Archive()
        self._state_sent: set[str] = earlier._state_sent if earlier else set()
        self._transcript: list[Chunk] = []
        self._states: dict[str, Chunk] = {}
        self._writers: dict[int, tuple[Any, str]] = {}  # of custom chunks, by their payload's id
        self._questions: list[Chunk] = []
        self._withdrawn, self._is_rerun = False, earlier is not None
        self._events = events

    def following(self, *, background: bool) -> "Relay":
        if background:
            return Relay(self._format, self.holds, None)
        return Relay(self._format, self.holds, self._events, self)

    def start(self, attempt: int) -> None:
        self.attempt = attempt
        if self._events:
            self._events.kept[attempt] = self.sources.kept

    def begin(self, task: Task, frame: Frame) -> None:
        self._transcript += self._archive.of(
            self.sources.begin(frame, (self.attempt, task.namespace))
        )
        if frame.replay is not None and not self.holds:
            task.hide()  # the consumer has its update already
        elif "custom" in self._format.modes:
            writers, namespace = self._writers, task.namespace
            task.tap_writer(lambda payload: writers.setdefault(id(payload), (payload, namespace)))

    def passes(self, raw: Any) -> bool:
        chunk = self._format.read(raw)
        if source := self._source_of(chunk):
            self._archive.add(self.attempt, source, chunk)
        if chunk.is_state:
            self._states[chunk.mode] = chunk
        # A re-run's interrupt waits until the re-run stands, since `invoke` returns them all.
        if not self.holds and (
            self._questions or (self._is_rerun and self._format.is_question(chunk))
        ):
            self._questions.append(chunk)
            return False
        if self.holds or (chunk.mode in _SAID and not self._format.is_question(chunk)):
            self._transcript.append(chunk)
        if chunk.is_state and not self.holds:
            self._state_sent.add(chunk.mode)
        return not self.holds

    def withdraw(self, tasks: Sequence[Withdrawn]) -> list[Any]:
        """A second time, a new re-run goes on from this execution, and keeps more of it."""
        if self.holds:
            return []
        chunks = self._reinstate() if self._withdrawn else []
        self._withdrawn = True
        ids: dict[str, None] = {}
        for frame, written, kept, kept_ids in tasks:
            standing = {i for each in kept for i in self._streamed_by(each)}
            made = (*self._streamed_by(frame), *(i for each in written.values() for i in each))
            own = [i for i in made if i not in standing]
            metadata = {"langgraph_node": frame.name, "riskwake": "withdrawn", "tags": []}
            for message_id in dict.fromkeys(own):
                chunks += self._format.chunks("messages", (RemoveMessage(message_id), metadata))
            if removals := {key: [*map(RemoveMessage, each)] for key, each in written.items()}:
                chunks += self._format.chunks("updates", {frame.name: removals})
            ids |= dict.fromkeys(i for i in own if i not in kept_ids)
        nodes = [task.frame.name for task in tasks]
        return chunks + self._notice(event="withdrawn", nodes=nodes, message_ids=list(ids))

    def conclude(self, output: Any) -> list[Any]:
        """The last chunks, once it is decided that this execution stands."""
        if self._events:
            self._events.standing = self.attempt
        if self.holds:
            return self._said()
        chunks = [chunk.raw for chunk in self._questions]
        if self._withdrawn:
            chunks = self._reinstate() + [chunk.raw for chunk in self._states.values()]
        if "values" in self._state_sent - self._states.keys():  # it wrote no key of the output
            chunks += self._format.chunks("values", output)
        return chunks

    def _streamed_by(self, frame: Frame) -> list[str]:
        messages = map(_message_in, self._archive.of(self.sources.of(frame)))
        return [message.id for message in messages if message and message.id]

    def _reinstate(self) -> list[Any]:
        return self._notice(event="reinstated") + self._said()

    def _said(self) -> list[Any]:
        """A subgraph that ran again ends by sending its kept messages whole; once is enough."""
        seen, said = set(), []
        for chunk in self._transcript:
            message = _message_in(chunk)
            is_whole = message is not None and not isinstance(message, BaseMessageChunk)
            if not (message and message.id in seen and is_whole):
                said.append(chunk.raw)
            if message and message.id:
                seen.add(message.id)
        return said

    def _source_of(self, chunk: Chunk) -> str:
        """The task that sent it, unless a kept task would send it anew."""
        if chunk.mode == "messages":
            return str(chunk.data[1].get("langgraph_checkpoint_ns", ""))
        if chunk.mode == "custom":
            return self._writers.get(id(chunk.data), (None, chunk.graph))[1]
        return chunk.graph if self.holds else ""

    def _notice(self, **notice: Any) -> list[Any]:
        data = {"event": notice.pop("event"), "attempt": self.attempt, **notice}
        if self._events:
            self._events.notify(data)
        return self._format.chunks("custom", {"riskwake": data})


def _message_in(chunk: Chunk) -> BaseMessage | None:
    message = chunk.data[0] if chunk.mode == "messages" else None
    return message if isinstance(message, BaseMessage) else None
