"""What a person is told of a recovery that changed the world and did not finish."""

from collections import Counter
from collections.abc import Iterable

from riskwake.model.events import AttentionNeeded
from riskwake.model.run import Effect, Run

_WORDS = {
    "executed": "{} was called",
    "undone": "{} was undone",
    "undo_failed": "undoing {} failed",
    "undo_interrupted": "undoing {} may not have finished",
    "orphaned": "{} took effect, and the app's state may not show it",
}


def in_words(changes: Iterable[Effect | str]) -> str:
    """With no arguments, since it is logged. The run's effects hold them."""
    told = Counter(
        change if isinstance(change, str) else _WORDS[change.action].format(change.tool)
        for change in changes
        if isinstance(change, str) or change.action in _WORDS
    )
    return "; ".join(f"{words} ({n} times)" if n > 1 else words for words, n in told.items())


def interrupted(run: Run) -> tuple[Run, AttentionNeeded | None]:
    """A stored run whose process has died, as it is to stay, and what to tell a person."""
    attempts = [*run.attempts]
    if attempts:
        attempts[-1] = attempts[-1].replace(effects=attempts[-1].effects + run.pending_effects)
    run = run.replace(
        status="abandoned", ended_ns=None, attempts=tuple(attempts), pending_effects=()
    )
    changes = in_words(effect for attempt in attempts for effect in attempt.effects)
    message = f"the process ended during recovery: {changes}"
    return run, AttentionNeeded(run, message) if changes else None
