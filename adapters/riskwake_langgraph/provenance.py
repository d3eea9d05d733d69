"""Which earlier steps a prompt holds."""

from collections.abc import Iterable, Sequence
from itertools import islice

from langchain_core.messages import BaseMessage, SystemMessage

from riskwake.adapter import Edge, Step
from riskwake.replay.edges import edge_to
from riskwake_langgraph.replies import text_of

# These bound the work for one prompt, however long the history grows.
_MAX_MESSAGES, _MAX_SEARCHED, _MAX_CANDIDATES = 32, 4, 32
_SHORTEST_QUOTE, _QUOTE_PROBE = 12, 200


class Provenance:
    def __init__(self, steps: Iterable[Step]) -> None:
        self._steps: dict[str, Step] = {}
        self._recent: list[Step] = []
        self._by_mark: dict[tuple[str, str | None], Step] = {}
        self._read: dict[str, Edge] = {}
        """The edge to each step, made once: in a shared history, every prompt holds the same."""
        for step in steps:
            self.add(step)

    def add(self, step: Step, message: BaseMessage | None = None) -> None:
        self._steps[step.id] = step
        self._read[step.id] = edge_to(step.id, "prompt")
        self._recent.append(step)
        marks = [("text", step.content), ("id", message.id if message else None)]
        marks += [("asks", call.id) for call in step.tool_calls]
        marks += [("answers", step.answers.id)] if step.answers else []
        for mark in marks:
            if mark[1]:
                self._by_mark[mark] = step

    def alias(self, message: BaseMessage, step_id: str) -> None:
        """For a message that a node made out of a step, such as its text under a heading."""
        if text := text_of(message):
            self._by_mark.setdefault(("text", text), self._steps[step_id])

    def asker(self, call_id: str | None) -> Step | None:
        return self._by_mark.get(("asks", call_id))

    def answered(self, call_id: str) -> bool:
        """Whether the newest call with this id has its result: some providers reuse ids."""
        asker, answer = self.asker(call_id), self._by_mark.get(("answers", call_id))
        return asker is not None and answer is not None and answer.order > asker.order

    def source(self, message: BaseMessage) -> Step | None:
        find, fields = self._by_mark.get, vars(message)  # pydantic makes `isinstance` slow
        if calls := fields.get("tool_calls"):
            return self.asker(calls[0]["id"])
        answers = fields.get("tool_call_id")
        mark = ("id", message.id) if answers is None else ("answers", answers)
        return find(mark) or find(("text", text_of(message)))

    def senders(self, agent: str, edges: Iterable[Edge]) -> dict[str, str]:
        """The other agents among these parents, by their steps."""
        # A straggler's step is dropped if its attempt had ended, though its task was kept.
        parents = filter(None, (self._steps.get(edge.parent) for edge in edges))
        return {p.id: p.agent for p in parents if p.kind == "agent" and p.agent != agent}

    def edges(self, agent: str, prompt: Sequence[BaseMessage]) -> list[Edge]:
        """To the messages new to this agent and its own last turn, and to steps quoted verbatim."""
        found: dict[str, Edge] = {}
        unknown: list[BaseMessage] = [m for m in prompt[:1] if isinstance(m, SystemMessage)]
        for message in islice(reversed(prompt), _MAX_MESSAGES):
            if (step := self.source(message)) is None:
                unknown.append(message)
                continue
            found[step.id] = self._read[step.id]
            if step.agent == agent and step.kind == "agent":
                break
        texts = [text_of(message) for message in unknown[:_MAX_SEARCHED]]
        quoted: set[str] = set()
        for step in self._recent[: -_MAX_CANDIDATES - 1 : -1] if texts else ():
            content = step.content or ""
            if len(content) < _SHORTEST_QUOTE or content in quoted:
                continue
            if any(content[:_QUOTE_PROBE] in text and content in text for text in texts):
                found.setdefault(step.id, edge_to(step.id, "quote"))
                quoted.add(content)
        return list(reversed(found.values()))
