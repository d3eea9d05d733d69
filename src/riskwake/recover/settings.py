"""What a user says about recovery."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from riskwake.model.report import Report
from riskwake.model.step import ToolCall
from riskwake.model.suspects import DEFAULT_ALPHA
from riskwake.recover.correction import check_style
from riskwake.recover.error_classes import ErrorClass
from riskwake.recover.plan import Plan
from riskwake.util.arguments import is_between, is_count, require, require_function


@dataclass(frozen=True)
class Undo:
    """Declares a tool that `fn(call, result)` takes back. `fn` may be sync or async."""

    fn: Callable[[ToolCall, Any], object]

    def __post_init__(self) -> None:
        require_function("Undo's argument", self.fn, "call", "result")


Declaration = Literal["repeat", "once"] | Undo
Policy = Callable[[Report, Plan], Plan | Awaitable[Plan | None] | None]


@dataclass(frozen=True, kw_only=True)
class Budget:
    """A cap on what re-runs may use. A model call that has begun is not cut short."""

    tokens: int | None = None
    seconds: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            require(value is None or is_between(0, value), f"Budget {name} must be above 0")


def overrun(budget: Budget, tokens: int, seconds: float) -> str | None:
    if budget.tokens is not None and tokens >= budget.tokens:
        return f"the budget of {budget.tokens:,} tokens is used up"
    if budget.seconds is not None and seconds >= budget.seconds:
        return f"the budget of {budget.seconds:g} seconds is used up"
    return None


@dataclass(frozen=True, kw_only=True)
class Replay:
    """Labels a random `share` of failed runs in the background, by replaying them."""

    share: float = 0.1
    repeats: int = 3
    """Replays from each step."""
    hourly: Budget = field(default_factory=lambda: Budget(tokens=500_000, seconds=900))

    def __post_init__(self) -> None:
        require(self.share == 1 or is_between(0, self.share, 1), "share must be in (0, 1]")
        require(is_count(self.repeats), "repeats must be a whole number above 0")
        require(isinstance(self.hourly, Budget), "hourly must be a riskwake.Budget")


@dataclass(frozen=True, kw_only=True)
class Recovery:
    """Rolls a failed run back to its suspect steps, and re-runs it with a correction."""

    max_attempts: int = 2
    """Re-runs after the first execution."""
    alpha: float = DEFAULT_ALPHA
    tools: Mapping[str, Declaration] = field(default_factory=dict)
    """What a rollback may do with each tool. A name may be a pattern, as in `get_*`.

    A tool that none matches is a barrier.
    """
    nodes: Mapping[str, Declaration] = field(default_factory=dict)
    """The same for nodes whose own code has effects. One that is not named has none."""
    policy: Policy | None = None
    """Accepts the plan, returns another, or declines with None. Barriers hold regardless."""
    correction: str = "reason"
    """`none`, `reason`, `quote`, or a template with any of {reason}, {task} and {steps}."""
    budget: Budget = field(default_factory=Budget)
    dry_run: bool = False
    shadow: float = 0
    """A dry run, in which this share of the failures is also repaired in the background."""
    late: bool = False
    """Keeps in the store what `riskwake.repair` needs after the call has returned."""
    replay: Replay | None = None
    stream: Literal["live", "hold"] = "live"
    """`hold`: a stream sends nothing until an attempt stands, and then only that one."""
    errors: Mapping[type[Exception], ErrorClass] = field(default_factory=dict)
    """Overrides what follows an exception: `correct` and re-run, `wait` and resume, or `stop`."""
    trust_read_only_hints: bool = False
    """Takes an undeclared MCP tool for `repeat` if its server says that it only reads."""

    @property
    def _acts(self) -> bool:
        return not (self.dry_run or self.shadow)

    def __post_init__(self) -> None:
        require(is_count(self.max_attempts), "max_attempts must be a whole number above 0")
        require(is_between(0, self.alpha, 1), "alpha must lie between 0 and 1")
        if self.policy is not None:
            require_function("policy", self.policy, "report", "plan")
        require(isinstance(self.budget, Budget), "budget must be a riskwake.Budget")
        require(isinstance(self.replay, Replay | None), "replay must be a riskwake.Replay")
        check_style(self.correction)
        require(self.stream in ("live", "hold"), 'stream must be "live" or "hold"')
        for flag in ("trust_read_only_hints", "late"):
            require(isinstance(getattr(self, flag), bool), f"{flag} must be True or False")
        require(self.shadow in (0, 1) or is_between(0, self.shadow, 1), "shadow must be in [0, 1]")
        require(
            isinstance(self.errors, Mapping)
            and all(isinstance(kind, type) and issubclass(kind, Exception) for kind in self.errors)
            and all(value in get_args(ErrorClass) for value in self.errors.values()),
            'errors must map classes of exception to "correct", "wait" or "stop"',
        )
        for group, declared in (("tools", self.tools), ("nodes", self.nodes)):
            require(isinstance(declared, Mapping), f"{group} must map names to declarations")
            for name, declaration in declared.items():
                require(
                    isinstance(name, str)
                    and (isinstance(declaration, Undo) or declaration in ("repeat", "once")),
                    f'{group} must map a name to "repeat", "once" or Undo(fn), '
                    f"not {name!r} to {declaration!r}",
                )
