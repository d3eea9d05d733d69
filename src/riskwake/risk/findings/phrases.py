"""What an English message says that it did, could not do, or will do."""

import re

from riskwake.risk.text import Digest, clipped

MAX_SEARCHED = 2_000
_MAX_EXCERPT = 200
_SENTENCE_END = re.compile(r"[.!?]\s|\n|\\n")
_CUT_VALUE = re.compile(r"(?:\s+\S*[\d@]\S*)*\s+\S*\Z")


def excerpt(text: str, at: int | None = None) -> str:
    """The sentence around `at`, or else the text's opening.

    No cut falls inside a number or an address, where a `redact` pattern would miss the rest.
    """
    if at is not None:
        start = max((end.end() for end in _SENTENCE_END.finditer(text, 0, at)), default=0)
        end = _SENTENCE_END.search(text, at)
        text = text[start : end.start() + (end[0][0] in ".!?") if end else None]
    text = text.strip()
    if len(text) <= _MAX_EXCERPT:
        return text
    cut = _CUT_VALUE.search(" " + text[:_MAX_EXCERPT])
    return f"{text[: max(0, cut.start() - 1)] if cut else ''}…"


class Phrase:
    """A pattern in lower case, tried only on text that has one of its key words."""

    def __init__(self, keys: str, pattern: str) -> None:
        self._keys = Digest(keys).words
        self._pattern = re.compile(rf"\b(?:{pattern})\b".replace("'", "['\u2019]"))

    def find(self, text: str, digest: Digest) -> str | None:
        """The sentence that has it."""
        if not digest.words & self._keys:
            return None
        searched = clipped(text, MAX_SEARCHED)
        match = self._pattern.search(searched.lower())
        return excerpt(searched, match.start()) if match else None


def _any_of(words: str) -> Phrase:
    return Phrase(words, "|".join(words.split()))


_DONE = """sent emailed forwarded booked rebooked reserved cancelled canceled refunded charged paid
    deleted scheduled rescheduled submitted transferred ordered purchased reassigned deployed
    committed pushed uploaded issued exchanged"""
DONE = _any_of(_DONE)
_ADVERBS = r"(?:(?:now|just|also|already|successfully|gone ahead and) )*"
CLAIM = Phrase(
    _DONE,
    rf"(?:(?:i|we)(?:'ve| have)?|(?:has|have) {_ADVERBS}been|(?:is|are) now|successfully) "
    rf"{_ADVERBS}(?:{'|'.join(_DONE.split())})",
)
SUPPOSES = re.compile(r"\b(?:if|once|after|when|whether|until|not|no|never|would|will)\b|n\Wt\b|\?")

GIVING_UP = Phrase(
    "unable cannot not couldn don t ai access",
    r"(?:i|we)(?:'m| am| was| are| were)? (?:\w+ly |still )?"
    r"(?:unable to|not able to|cannot|can't|could not|couldn't|(?:do not|don't) (?:\w+ )?have "
    r"(?:\w+ )?(?:access|enough|the (?:ability|capability|tools?)))|as an ai",
)
LIMIT = Phrase(
    "limit max maximum steps budget",
    r"(?:exceeded|reached|hit|due to) (?:the |my |its )?(?:max(?:imum)? (?:number of )?"
    r"(?:turns|steps|iterations)|(?:iteration|step|turn|time|cost|recursion|context) limit)"
    r"|max(?:imum)? (?:number of )?(?:turns|steps|iterations) (?:\w+ )?(?:reached|exceeded)"
    r"|need more steps",
)
ADMITS = _any_of(
    """error errors fail failed fails failure unable cannot couldn didn doesn wasn isn not no sorry
    unfortunately apologize apologise issue problem trouble invalid unavailable declined denied"""
)
APOLOGY = Phrase(
    "apologize apologise apologies mistake oversight confusion",
    r"i apologi[sz]e|apologies|my (?:mistake|oversight)|sorry for the (?:confusion|mistake)",
)
GUESS = _any_of("assume assuming hypothetical hypothetically simulate simulated placeholder guess")
PROMISE = Phrase(
    "let need now next first should proceed",
    r"let me (?!know)\w+|let's \w+|i(?:'ll| will| need to| should) "
    r"(?:now |first |next )?(?:search|check|look|find|try|use|call|run|get|proceed|query)",
)
SETBACK = Phrase(
    "still didn doesn not seems",
    r"still (?:not|no|fail\w*|does\w*|did\w*|get\w*|ha[sv]\w*|the same|\w+n't)"
    r"|(?:did|does|is)(?: not|n't) work\w*",
)
OBJECTION = Phrase(
    "wrong incorrect mistake not didn meant",
    r"(?:that|this|it)(?:'s| is) (?:wrong|incorrect|not (?:right|correct|what))"
    r"|you (?:made a mistake|didn't|did not)|i (?:didn't|did not) (?:ask|say|want)|i meant",
)
