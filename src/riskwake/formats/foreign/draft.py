"""A step whose edges are still to be found."""

from dataclasses import dataclass, fields
from operator import attrgetter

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
    linked: tuple[str, ...] = ()
    """The ids of the steps that its spans link to."""
    enclosed: tuple[str, ...] = ()
    """The ids of the steps that it waited for, as their spans lie inside its own."""

    def copy(self) -> "Draft":
        return Draft(*_FIELDS(self))


_FIELDS = attrgetter(*(each.name for each in fields(Draft)))
gist = attrgetter("id", "message", "agent", "started_ns", "ended_ns", "linked", "enclosed")
"""Equal for drafts that make the same step, after the same steps."""
order = attrgetter("ended_ns", "started_ns", "id")
