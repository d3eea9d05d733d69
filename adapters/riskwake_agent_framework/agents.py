"""One execution of an agent that is called by itself."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from agent_framework import AgentResponseUpdate, Content, normalize_messages

from riskwake.adapter import Journal, Watcher
from riskwake.recover.calling import Awaiting
from riskwake.replay.late import InProcess, LateRepair, NotStorable
from riskwake_agent_framework.agent_record import AgentRecord
from riskwake_agent_framework.execution import Execution, Invocation
from riskwake_agent_framework.hooks import watching
from riskwake_agent_framework.memories import DelayedSaves
from riskwake_agent_framework.messages import words
from riskwake_agent_framework.parts import name_of

_ANSWERS = ("function_approval_response", "function_result", "computer_tool_result")


class AgentExecution(Execution):
    @classmethod
    async def open(cls, watcher: Watcher, of: Invocation) -> "AgentExecution":
        session, messages = of.options.get("session"), normalize_messages(of.input)
        last = messages[-1].contents if messages else ()
        answers = [_request_id(content) for content in last if content.type in _ANSWERS]
        # An app without a session passes the whole conversation, of which the end is new.
        start = max((i + 1 for i, m in enumerate(messages[:-1]) if m.role != "user"), default=0)
        of.said = words(messages[start:])
        options = {**of.app.default_options, **(of.options.get("options") or {})}
        begin = partial(
            watcher.open,
            of.input,
            task=of.said or None,
            thread_id=session.session_id if session else None,
            metadata=options.get("metadata"),
        )
        of.call = await Awaiting().offload(partial(begin, resumes=answers)) if answers else begin()
        return cls(of)

    @classmethod
    def reopen(cls, of: Invocation, late: LateRepair) -> "AgentExecution":
        record = late.record
        if not isinstance(record, AgentRecord):
            late.refuse("it was run by a workflow")
        record.fill(of, late)
        of.latest = execution = cls(of, record.root)
        execution.replayable = execution._is_kept_for_later = True
        return execution

    def record(self) -> AgentRecord | InProcess:
        if not self.replayable:
            raise NotStorable("it has state outside its session, which cannot be put back")
        return AgentRecord.of(self.of, self._root)

    def _begin(self) -> None:
        super()._begin()
        self.name, self._saves = name_of(self.of.app), DelayedSaves()

    @contextmanager
    def hooks(self, journal: Journal) -> Iterator[None]:
        given, sessions = self.of.options.get("session"), self.of.sessions.at_start
        known = {given, *sessions}
        with watching([self.of.app]), ExitStack() as stack:
            if journal.recorder.recovers:
                stack.enter_context(self._saves.delaying(journal, self.of.app))
            try:
                yield
            finally:  # a copy of its session will do, if that is all the state that it has
                made = 0 if given else 1  # by the framework, anew for each attempt
                has_more = len(sessions.keys() - known) > made or bool(self._saves.providers)
                self.replayable = (self.is_first or self.replayable) and not has_more

    async def adopt(self) -> Iterable[Any]:
        if self.output is not None and self.output.response_id:
            self.of.call.known_as(self.output.response_id)
        return await super().adopt()

    async def conclude(self) -> None:
        await self._saves.save()

    async def arguments(self, journal: Journal) -> dict[str, Any]:
        journal.agent, session = self.name, self.of.options.get("session")
        if session is None or not journal.recorder.recovers:
            return {}
        if not self.in_background:
            self.of.sessions.add(session)
            return {}
        return {"session": self.of.sessions.at_start[session].as_copy()}

    async def pause_mark(self) -> str | None:
        return (
            next(map(_request_id, self.output.user_input_requests), None) if self.output else None
        )

    def is_ending(self, chunk: Any) -> bool:
        return bool(chunk.user_input_requests)

    def notice(self, details: dict[str, Any]) -> AgentResponseUpdate:
        return AgentResponseUpdate(additional_properties={"riskwake": "withdrawn", **details})


def _request_id(content: Content) -> str:
    """The same for a request and for its answer."""
    return str(content.id if "approval" in content.type else content.call_id or content.id)
