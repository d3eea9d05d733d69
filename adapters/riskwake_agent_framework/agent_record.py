"""What `riskwake.repair` needs of an agent's call, in a form that another process can read."""

import copy
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self
from weakref import WeakValueDictionary

from agent_framework import AgentSession, ChatResponse, Content, Message

from riskwake.replay.copies import Copy
from riskwake.replay.frames import Frame
from riskwake.replay.late import MOVED_ON, InProcess, LateRepair, NotStorable, dumps, storable
from riskwake_agent_framework.execution import Invocation
from riskwake_agent_framework.sessions import SavedSession

for _kind in (ChatResponse, Content, Message):
    storable(_kind)

_sessions: WeakValueDictionary[str, AgentSession] = WeakValueDictionary()
"""So that a session which is still in this process need not be passed again."""


@dataclass
class SessionRecord:
    id: str
    service_id: Any
    state: dict[str, Any]
    """As it was before the call."""
    digest: bytes
    """As it was after it."""


@dataclass
class AgentRecord:
    root: Frame
    input: Copy[Any] | None
    first_steps: Sequence[str]
    session: SessionRecord | None
    left_out: list[str]
    """The call's other arguments, any of which may hold a credential or a client."""

    @classmethod
    def of(cls, call: Invocation, root: Frame) -> Self | InProcess:
        given = [name for name, value in call.options.items() if value and name != "stream"]
        record = cls(root, call.kept_input, call.first_steps, None, given)
        if session := call.options.get("session"):
            before, after = call.sessions.at_start[session].as_copy(), call.sessions_at_end[0]
            _sessions[before.session_id] = session
            record.session = SessionRecord(
                before.session_id, before.service_session_id, before.state, _digest(after.as_copy())
            )
        try:
            dumps(record)
        except NotStorable:
            return InProcess(record)
        return record

    def fill(self, call: Invocation, late: LateRepair) -> None:
        """`call` has the options that `repair` was given."""
        assert self.input is not None
        call.input, call.kept_input = self.input.restore(), self.input
        call.first_steps = self.first_steps
        if self.session and (known := _sessions.get(self.session.id)):
            call.options.setdefault("session", known)
        if missing := [name for name in self.left_out if name not in call.options]:
            late.refuse(f"its {missing[0]} was not kept; pass {missing[0]}= again")
        session = call.options.get("session")
        if (session and session.session_id) != (self.session and self.session.id):
            late.refuse("it was run with another session")
        if session and self.session:
            if _digest(session) != self.session.digest:
                late.refuse(MOVED_ON)
            before = copy.copy(session)
            before.state, before.service_session_id = self.session.state, self.session.service_id
            call.sessions.at_start[session] = saved = SavedSession(before)
            saved.session = session


def _digest(session: AgentSession) -> bytes:
    text = json.dumps(session.to_dict(), sort_keys=True, default=repr)
    return hashlib.blake2b(text.encode(), digest_size=16).digest()
