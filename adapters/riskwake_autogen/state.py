"""Saves and restores agents and teams.

A team's own `save_state` forgets much, and is consistent only between runs. So each part is saved
by itself, at a moment when it is at rest: an agent after its turn, a manager after its choice.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar, Literal, NamedTuple

from autogen_agentchat.base import TerminationCondition
from autogen_agentchat.conditions import ExternalTermination
from autogen_agentchat.messages import BaseMessage
from autogen_agentchat.teams import BaseGroupChat, DiGraphEdge
from autogen_core.model_context import ChatCompletionContext
from autogen_core.models import (
    AssistantMessage,
    FunctionExecutionResultMessage,
    SystemMessage,
    UserMessage,
)

from riskwake.adapter import Snapshot
from riskwake_autogen import internals, parts
from riskwake_autogen.own_state import Path, put_back

MESSAGES = (
    BaseMessage,
    SystemMessage,
    UserMessage,
    AssistantMessage,
    FunctionExecutionResultMessage,
)
_IMMUTABLE = (*MESSAGES, DiGraphEdge)

Aspect = Literal["agent", "manager", "conditions", "inboxes"]


class Part(NamedTuple):
    owner: Any
    aspect: Aspect

    @property
    def key(self) -> tuple[int, Aspect]:
        return id(self.owner), self.aspect


class Saved(NamedTuple):
    part: Part
    snapshot: Snapshot[Any]
    changed: Mapping[int, set[Path]]
    """The archive's, which grows as the call goes on."""


def parts_of(members: Iterable[object]) -> Iterator[Part]:
    for member in members:
        if isinstance(member, BaseGroupChat):
            yield from (
                Part(member, "manager"),
                Part(member, "conditions"),
                Part(member, "inboxes"),
            )
        else:
            yield Part(member, "agent")


class Archive:
    """The snapshots of one call."""

    _users: ClassVar[dict[int, "Archive"]] = {}

    def __init__(self) -> None:
        self.start: dict[tuple[int, Aspect], Saved] = {}
        """Each part as it was before the call first reached it."""
        self.shared = False
        """Another call has used one of the same model contexts or custom agents meanwhile."""
        self.changed: defaultdict[int, set[Path]] = defaultdict(set)
        """By the id of each context and condition, the entries that its methods changed."""
        self._latest: dict[tuple[int, Aspect], Snapshot[Any]] = {}
        self._claimed: list[object] = []

    async def admit(self, found: Iterable[Part]) -> None:
        new = {part.key: await self.save(part) for part in found if part.key not in self.start}
        # The earliest are restored last: two parts may share a context, which has changed since.
        self.start = new | self.start if new else self.start
        self._claim(new.values())

    def reopen(self) -> None:
        self._claim(self.start.values())

    def _claim(self, parts: Iterable[Saved]) -> None:
        for saved in parts:
            for holder in _holders_of_state(saved.part):
                self._claimed.append(holder)
                if (user := self._users.get(id(holder), self)) is not self:
                    self.shared = user.shared = True
                self._users[id(holder)] = self

    async def save(self, part: Part) -> Saved:
        snapshot = Snapshot(await _read(part), self._latest.get(part.key), immutable=_IMMUTABLE)
        self._latest[part.key] = snapshot
        return Saved(part, snapshot, self.changed)

    def close(self) -> None:
        for holder in self._claimed:
            if self._users.get(id(holder)) is self:
                del self._users[id(holder)]


def _holders_of_state(part: Part) -> Iterator[object]:
    yield from parts.held(part.owner, ChatCompletionContext)
    if part.aspect == "agent" and (parts.saves_itself(part.owner) or _histories(part.owner)):
        yield parts.attributes(part.owner)  # which a watched agent shares with the bare one


async def restore(state: Iterable[Saved], clones: Mapping[int, Any] | None = None) -> None:
    """With `clones`, onto the copies that it gives for the ids of the originals."""
    originals = {id(clone): original for original, clone in (clones or {}).items()}
    for (owner, aspect), snapshot, changed in state:
        if clones:
            changed = {clone: changed.get(original, set()) for clone, original in originals.items()}
        await _write(
            Part(clones[id(owner)] if clones else owner, aspect), snapshot.restore(), changed
        )


async def _read(part: Part) -> Any:
    owner = part.owner
    if part.aspect == "inboxes":
        return dict(enumerate(await internals.inboxes(owner)))
    if part.aspect == "conditions":
        return dict(enumerate(map(_data_of, _conditions(owner))))
    if part.aspect == "manager":
        owner = await internals.manager(owner)
        own = _data_of(owner)
    elif parts.saves_itself(owner):
        own = dict(await owner.save_state())
    else:
        own = _histories(owner)
    contexts = {
        position: dict(await context.save_state()) if _saves(context) else _data_of(context)
        for position, context in enumerate(parts.held(owner, ChatCompletionContext))
    }
    return {"own": own, "contexts": contexts}


async def _write(part: Part, data: Any, changed: Mapping[int, set[Path]]) -> None:
    owner = part.owner
    if part.aspect == "inboxes":
        for position, inbox in enumerate(await internals.inboxes(owner)):
            inbox[:] = data[position]
        return
    if part.aspect == "conditions":
        for position, condition in enumerate(_conditions(owner)):
            _put_back(condition, data[position], changed.get(id(condition), set()))
        return
    if part.aspect == "manager":
        owner = await internals.manager(owner)
        parts.attributes(owner).update(data["own"])
    elif parts.saves_itself(owner):
        await owner.load_state(data["own"])
    else:
        for name, history in data["own"].items():
            now = parts.attributes(owner).get(name)
            if isinstance(now, list) and (history or _may_be_history(now)):
                now[:] = history
    contexts = parts.held(owner, ChatCompletionContext)
    for context, saved in zip(contexts, data["contexts"].values(), strict=False):
        if _saves(context):
            await context.load_state(saved)
        else:
            _put_back(context, saved, changed.get(id(context), set()))


def _conditions(team: BaseGroupChat) -> list[TerminationCondition]:
    """All but a switch that the user holds: it stays as they set it."""
    return [c for c in parts.conditions(team) if not isinstance(c, ExternalTermination)]


def _put_back(owner: object, data: Mapping[str, Any], changed: set[Path]) -> None:
    fields = parts.attributes(owner)
    histories = {
        (name,) for name in data if all(map(_may_be_history, (data[name], fields.get(name))))
    }
    put_back(fields, data, changed | histories)


def _saves(context: ChatCompletionContext) -> bool:
    return not parts.defined_in(type(context), "save_state", "autogen_core")


def _histories(agent: object) -> dict[str, Any]:
    return {
        name: value for name, value in parts.attributes(agent).items() if _may_be_history(value)
    }


def _may_be_history(value: object) -> bool:
    return isinstance(value, list) and (not value or isinstance(value[-1], MESSAGES))


def _data_of(owner: object) -> dict[str, Any]:
    return {name: value for name, value in parts.attributes(owner).items() if _is_data(value)}


def _is_data(value: object) -> bool:
    if isinstance(value, dict):
        return all(map(_is_data, value.values()))
    if isinstance(value, list | set | deque):
        return _is_data(next(iter(value), None))
    return value is None or isinstance(value, (str, int, float, *_IMMUTABLE))
