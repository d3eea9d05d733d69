"""English words that hint at what a message does. A fitted profile learns an app's own."""

import re
from functools import lru_cache


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


STOP_WORDS = words(
    """a about am an and are as at be been but by can could d did do does for from had has have he
    her here his how i if in into is it its ll m me my of on or our re s she so t than that the
    their them then there these they this those to us ve was we were what when which who will with
    would you your"""
)

CUES = {
    # RUPA's three lists.
    "error": words("traceback error exception failed timeout"),
    "continuation": words("next therefore continue verify test"),
    "branch": words("alternative instead another different try fallback"),
    "consent": words("yes yeah yep confirm confirmed proceed ahead ok okay sure approve correct"),
    "objection": words("actually wrong incorrect mistake wait meant disagree reject rejected"),
    "apology": words("sorry apologize apologise apologies oversight"),
    "refusal": words("unable cannot unfortunately unavailable couldn impossible"),
    "hedge": words(
        """assume assuming assumption hypothetical simulate simulated placeholder guess maybe
        perhaps probably approximately unclear seems"""
    ),
    "displeasure": words("frustrated frustrating disappointed disappointing upset unacceptable"),
    "thanks": words("thanks thank great perfect appreciate"),
}

READING_VERBS = words(
    """browse calculate calculator can check compute count describe fetch find get inspect is list
    load look lookup query read retrieve search show test think validate verify view"""
)
_NAME_PART = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


@lru_cache(maxsize=1024)
def name_parts(name: str) -> tuple[str, ...]:
    return tuple(part.lower() for part in _NAME_PART.findall(name))


def may_write(tool: str) -> bool:
    """A guess from the name, good enough for a feature. Recovery never relies on it."""
    return READING_VERBS.isdisjoint(name_parts(tool))
