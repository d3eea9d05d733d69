"""Searches text quickly enough to do it at every step, and quotes what was found."""

import re
from collections.abc import Sequence

from riskwake.risk.text import Digest, clipped

MAX_SEARCHED = 2_000
_REACH = 64
_MAX_TRIES = 8
_MAX_EXCERPT = 200
_SENTENCE_END = re.compile(r"[.!?]\s|\n|\\n")
_CUT_VALUE = re.compile(r"(?:\s+\S*[\d@]\S*)*\s+\S*\Z")


def searchable(text: str, limit: int = MAX_SEARCHED) -> str:
    """Both ends of the text, in lower case and with plain apostrophes."""
    return clipped(text, limit).lower().replace("\u2019", "'")


class Phrase:
    """A pattern, tried only near the literal parts of which every match has one."""

    def __init__(self, literals: str, pattern: str) -> None:
        self._literals, self._pattern = literals.split("|"), re.compile(pattern, re.MULTILINE)

    def find(self, text: str) -> re.Match[str] | None:
        """In text that is `searchable`."""
        return self._near(self._literals, text)

    def _near(self, literals: Sequence[str], text: str) -> re.Match[str] | None:
        for literal in literals:
            if literal not in text:  # as most are not, and this is quicker than `find`
                continue
            at, tries = text.find(literal), 0
            while at >= 0 and tries < _MAX_TRIES:
                if match := self._pattern.search(text, max(0, at - _REACH), at + _REACH):
                    return match
                at, tries = text.find(literal, at + 1), tries + 1
        return None


class Words(Phrase):
    """A phrase whose literals are whole words, so that a text's digest can rule them out."""

    def __init__(self, literals: str, pattern: str) -> None:
        super().__init__(literals, rf"\b(?:{pattern})\b")
        self._words = Digest(literals).words
        self._of_stop_words = [each for each in self._literals if not Digest(each).words]

    def find_in(self, text: str, digest: Digest) -> re.Match[str] | None:
        literals = self._literals if digest.words & self._words else self._of_stop_words
        return self._near(literals, text) if literals else None


def sentence(text: str, match: re.Match[str]) -> str:
    """The one in which a phrase was found."""
    text = clipped(text, MAX_SEARCHED)
    start = max((end.end() for end in _SENTENCE_END.finditer(text, 0, match.start())), default=0)
    end = _SENTENCE_END.search(text, match.start())
    return excerpt(text[start : end.start() + (end[0][0] in ".!?") if end else None])


def excerpt(text: str) -> str:
    """Its opening. No cut falls inside a number or an address, which `redact` would then miss."""
    text = text.strip()
    if len(text) <= _MAX_EXCERPT:
        return text
    cut = _CUT_VALUE.search(" " + text[:_MAX_EXCERPT])
    return f"{text[: max(0, cut.start() - 1)] if cut else ''}…"
