"""A step whose edges are still to be found."""

from dataclasses import dataclass, field

from riskwake.formats.dialects.observation import Message, Observation, Role


@dataclass(eq=False, slots=True)
class Draft:
    id: str
    role: Role
    message: Message
    agent: str
    started_ns: int
    ended_ns: int
    span: Observation | None = None
    """None for a message that another span quotes."""
    linked: list["Draft"] = field(default_factory=list)
    """The steps that its spans link to."""
    enclosed: list["Draft"] = field(default_factory=list)
    """The steps that it waited for, as their spans lie inside its own."""


def is_same(one: Draft, other: Draft) -> bool:
    """Whether they make the same step, after the same steps."""
    return _gist(one) == _gist(other)


def _gist(draft: Draft) -> object:
    waited_for = [each.id for each in draft.linked], [each.id for each in draft.enclosed]
    return draft.id, draft.message, draft.agent, draft.started_ns, draft.ended_ns, waited_for


def order(draft: Draft) -> tuple[int, int, str]:
    return draft.ended_ns, draft.started_ns, draft.id
