"""A run is one call of the app, made of one or more attempts."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field, JsonValue

from riskwake.model.base import Name, Record, Text
from riskwake.model.review import Review
from riskwake.model.suspects import Suspects
from riskwake.model.usage import Usage

Status = Literal["running", "paused", "ended", "abandoned"]
Action = Literal[
    "executed", "replayed", "undone", "undo_failed", "undo_interrupted", "refused", "orphaned"
]
Decision = Literal["rolled_back", "dry_run", "declined", "blocked", "over_budget", "undo_failed"]


@dataclass(frozen=True)
class Failed:
    """What a `check` returns to fail a run and say why."""

    reason: str

    def __bool__(self) -> bool:
        return False


class Outcome(Record):
    success: bool
    source: Literal["check", "exception", "feedback", "file", "alarm", "ledger", "review"]
    reason: Text | None = None
    score: float | None = None
    """The number that `success` was read from, if it was."""


class Barrier(Record):
    """A step that no rollback may pass."""

    step_id: str
    name: str
    reason: str
    fix: str | None = None
    """The declaration that would lift it."""


class Effect(Record):
    """What recovery did with one call that touches the world."""

    tool: str
    action: Action
    """`orphaned`: a `once` call that took effect, and that the re-run did not ask for again.
    `undo_interrupted`: the call or the process ended first, so it may or may not be undone."""
    arguments: JsonValue = None
    step_id: str | None = None
    """The call's step. For an undo or an orphan, a discarded one; if `refused`, the asker's."""


class Rollback(Record):
    """What was decided after an attempt failed."""

    decision: Decision
    reason: Text | None = None
    redo: tuple[int, ...] = ()
    """The failed attempt's steps that were, or would have been, discarded."""
    barriers: tuple[Barrier, ...] = ()
    correction: Text | None = None


class Attempt(Record):
    """The run as first executed (number 0), or again after a rollback."""

    number: int = 0
    kept: tuple[str, ...] = ()
    """The ids of the steps that it shares with the attempt that it was forked from."""
    forked_from: int | None = None
    """That attempt's number, where it is not the one before: that one was refused a call."""
    late: bool = False
    """`riskwake.repair` made it, after the call had returned."""
    outcome: Outcome | None = None
    suspects: Suspects | None = None
    review: Review | None = None
    """From a reviewer that was the check. A later review is stored beside the run."""
    rollback: Rollback | None = None
    corrected: tuple[str, ...] = ()
    """The agents whose model calls did receive the correction."""
    undelivered: tuple[str, ...] = ()
    """Each correction or signal that an agent's model call went without, and why."""
    effects: tuple[Effect, ...] = ()
    steps_run: int = 0
    tokens: int = 0
    usage: tuple[Usage, ...] = ()
    """Its own steps' part of `tokens`, by model. The rest went to its check."""


class Replayed(Record):
    """How a failed run came by its `replay` label."""

    repaired: bool
    """False: no replay passed, so the label is simply the earliest step."""
    replays: int
    tokens: int


class Shadow(Record):
    """What recovery came to when it was tried in the background, with nothing at stake."""

    result: Literal["repaired", "not_repaired", "needs_effect"]
    """`needs_effect`: it asked for a new call with effects, so nobody knows how it would end."""
    attempts: int
    seconds: float
    """How much longer the caller would have waited."""
    tokens: int
    usage: tuple[Usage, ...] = ()


class ToolSpec(Record):
    name: Text
    description: Text | None = None


class AgentSpec(Record):
    """What an agent was told before the run began. Kept once a run, for the reviewer."""

    agent: Name
    instructions: Text | None = None
    tools: tuple[ToolSpec, ...] = ()
    earlier_turns: tuple[tuple[Name, Text], ...] = ()
    """The role and text of the last messages that it saw from before this run."""


class Run(Record):
    id: Name
    app: Name = "default"
    task: Text | None = None
    task_id: Name | None = None
    """Equal for repeated trials of one task. For splitting data, never a feature."""
    system: Text | None = None
    conversation_id: Name | None = None
    external_ids: tuple[Name, ...] = ()
    """What other tools call this run: the framework's own run id, and trace ids."""
    metadata: dict[str, Text] = Field(default_factory=dict)
    agents: tuple[AgentSpec, ...] = ()
    profile_id: str | None = None
    profile_pinned: bool = False
    """The app was given its profile by `watch(profile=)`, so it takes up no other."""
    status: Status = "running"
    outcome: Outcome | None = None
    """Of what the caller finally got. Later feedback overrules the check."""
    attempts: tuple[Attempt, ...] = ()
    standing: int = 0
    """The number of the attempt whose result the caller got."""
    raised: Name | None = None
    """The type of the error that the caller got in place of that result."""
    pause_mark: str | None = None
    """The adapter's name for the state that a paused run waits in."""
    pending_effects: tuple[Effect, ...] = ()
    """During a recovery: what joins the last attempt's effects if the process ends now."""
    replayed: Replayed | None = None
    shadow: Shadow | None = None
    reopened: int | None = None
    """The number of the attempt that the latest `riskwake.repair` began from."""
    risk: float | None = None
    started_ns: int | None = None
    ended_ns: int | None = None

    @property
    def recovered(self) -> bool:
        if not self.standing:
            return False
        outcome = self.attempts[self.standing].outcome
        return outcome is not None and outcome.success
