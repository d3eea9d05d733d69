"""Keeps out of a correction what the app's own filters kept out of the model's prompt.

The filters are unknown, so they are inferred: from what the run holds and the prompt does not.
"""

import json
import re
from collections.abc import Iterable

from riskwake.model.run import Run
from riskwake.model.step import Step
from riskwake.recover.correction import rejected_attempt

MASK = "[withheld]"

_WORD = re.compile(r"\w(?:[\w.@+/:-]*\w)?")
_QUOTED = re.compile(r'"(?:[^"\\\n]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"')
_ESCAPED_SPACE = re.compile(r"\\[nrt]")
_IDENTIFIER = re.compile(r"(?=.*[\d@]).{6}")
_DIGIT_GROUPS = re.compile(r"\d+(?: \d{2,}){2,}")


def without_filtered(
    correction: str, agent: str, prompt: Iterable[str], run: Run, steps: Iterable[Step]
) -> str:
    """Masks, in what the correction quotes, the run's words that this prompt was not given.

    Of a text that mostly reached the prompt, any missing word was filtered out. Of one that did
    not, which may just be meant for another agent, only what looks like an identifier is masked.
    """
    seen = set().union(*map(_words, prompt))
    unseen = _words(correction) - seen
    # A check writes its reason for the model, and may well use a word of the input's.
    outcome = rejected_attempt(run.attempts).outcome
    meant = _words(outcome.reason or "") if outcome and outcome.source == "check" else set()
    others = (step.content for step in steps if step.agent != agent or step.kind != "agent")
    withheld: set[str] = set()
    for text in filter(None, (run.task, *others)):
        if missing := unseen & (words := _words(text)):
            withheld |= missing & _identifiers(text, words)
            if 2 * len(words & seen) >= len(words):
                withheld |= missing - meant

    def mask(word: re.Match[str]) -> str:
        return MASK if word[0].casefold() in withheld else word[0]

    def requote(quoted: re.Match[str]) -> str:
        text = json.loads(quoted[0], strict=False)
        parts = re.split(f"({_ESCAPED_SPACE.pattern})", text)
        return json.dumps("".join(_WORD.sub(mask, part) for part in parts), ensure_ascii=False)

    return _QUOTED.sub(requote, correction) if withheld else correction


def _words(text: str) -> set[str]:
    return set(_WORD.findall(_ESCAPED_SPACE.sub(" ", text).casefold()))


def _identifiers(text: str, words: set[str]) -> set[str]:
    """Such as addresses, ids, and the groups of a card's or a telephone's number."""
    groups = {group for number in _DIGIT_GROUPS.findall(text) for group in number.split()}
    return groups | set(filter(_IDENTIFIER.match, words))
