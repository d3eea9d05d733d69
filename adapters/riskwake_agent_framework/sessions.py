"""The sessions that a call's agents use, and how to put them back as they were."""

import copy
from collections.abc import Iterable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakSet

from agent_framework import AgentSession, Message

from riskwake.adapter import AttemptEnded, Journal, Recorder, Snapshot
from riskwake.replay.state_copy import StateCopy


class SavedSession:
    def __init__(self, session: AgentSession) -> None:
        self.session, self._service_id = session, session.service_session_id
        self._keys, others = list(session.state), dict(session.state)
        histories = {key: others.pop(key) for key in self._keys if _is_history(others[key])}
        self._histories = Snapshot(histories, immutable=(Message,))
        self._others = StateCopy(others)

    @property
    def intact(self) -> bool:
        return self._others.intact

    def _state(self) -> dict[str, Any]:
        state = self._histories.restore() | self._others.restore()
        return {key: state[key] for key in self._keys}

    def as_copy(self) -> AgentSession:
        self.restore(into=(copied := copy.copy(self.session)))
        return copied

    def restore(self, into: AgentSession | None = None) -> None:
        session = into or self.session
        session.state, session.service_session_id = self._state(), self._service_id

    def change(self) -> "Change":
        before, now = self._state(), self.session.state
        written = {k: v for k, v in now.items() if k not in before or _differ(before[k], v)}
        removed = [key for key in before if key not in now]
        return Change(self.session.session_id, self.session.service_session_id, written, removed)


class Change(NamedTuple):
    """What some work did to a session. A re-run that keeps the work does the same."""

    session_id: str
    service_id: Any
    written: dict[str, Any]
    removed: list[str]

    @property
    def is_empty(self) -> bool:
        return not (self.written or self.removed)

    def apply(self, session: AgentSession) -> None:
        session.state.update(self.written)
        for key in self.removed:
            session.state.pop(key, None)


class Sessions:
    """One for each call that may be rolled back."""

    def __init__(self, *, in_background: bool = False) -> None:
        self.at_start: dict[AgentSession, SavedSession] = {}
        self.shared = False
        """Another call has used one of them meanwhile, and a rollback would undo its work."""
        self.throwaway: WeakSet[Journal] = WeakSet()
        """The tool calls whose agent gets a new session each time."""
        self._in_background = in_background
        self._before: WeakKeyDictionary[Journal, list[SavedSession]] = WeakKeyDictionary()

    def serve(self, recorder: Recorder) -> None:
        _by_recorder[recorder] = self

    def hold(self, sessions: Iterable[AgentSession]) -> None:
        for session in sessions:
            (holders := _holders.setdefault(session, set())).add(self)
            if len(holders) > 1:
                for holder in list(holders):
                    holder.shared = True

    def release(self) -> None:
        for session in self.at_start:
            (holders := _holders.get(session, set())).discard(self)
            if not holders:
                _holders.pop(session, None)

    def add(self, session: AgentSession, here: Journal | None = None) -> None:
        """Call before an agent may change it."""
        if here is not None and here in self.throwaway:
            return
        if self._in_background and here is not None and here.parent is not None:
            here.recorder.ended = "a replay must not use a session of the app's"
            raise AttemptEnded(here.recorder.ended)
        if session not in self.at_start:
            self.at_start[session] = SavedSession(session)
            self.hold([] if self._in_background else [session])
        while here is not None:
            saved = [] if here.frame.resumable else self._before.setdefault(here, [])
            if not here.frame.resumable and all(each.session is not session for each in saved):
                saved.append(SavedSession(session))
            here = here.parent

    def save(self) -> list[SavedSession]:
        return [SavedSession(session) for session in self.at_start]

    def changes_in(self, here: Journal) -> list[Change]:
        """By the agents that ran inside a tool or an executor."""
        return [saved.change() for saved in self._before.pop(here, ())]

    def repeat(self, changes: Iterable[Change]) -> None:
        for change in changes:
            for session in self.at_start:
                if session.session_id == change.session_id:
                    change.apply(session)
                    session.service_session_id = change.service_id
                    break


def sessions_of(recorder: Recorder) -> Sessions | None:
    """None where nothing will be rolled back, and in another framework's run."""
    return _by_recorder.get(recorder)


def _is_history(value: Any) -> bool:
    return type(value) is dict and type(value.get("messages")) is list


def _differ(before: Any, now: Any) -> bool:
    try:
        return before is not now and bool(before != now)
    except (ValueError, RuntimeError):  # arrays and tensors compare element by element
        return True


_by_recorder: WeakKeyDictionary[Recorder, Sessions] = WeakKeyDictionary()
_holders: dict[AgentSession, set[Sessions]] = {}
