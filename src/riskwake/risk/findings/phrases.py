"""What an English message says that it did, could not do, or will do."""

import re

from riskwake.risk.findings.search import Words
from riskwake.risk.text import Digest

_DONE = (
    "sent|emailed|forwarded|booked|rebooked|reserved|cancelled|canceled|refunded|charged|paid|"
    "deleted|scheduled|rescheduled|submitted|transferred|ordered|purchased|reassigned|deployed|"
    "committed|pushed|uploaded|issued|exchanged"
)
_DONE_WORDS = Digest(_DONE).words
_ADVERBS = r"(?:(?:now|just|also|already|successfully|gone ahead and) )*"
CLAIM = Words(
    _DONE,
    rf"(?:(?:i|we)(?:'ve| have)?|(?:has|have) {_ADVERBS}been|(?:is|are) now|successfully) "
    rf"{_ADVERBS}(?:{_DONE})",
)
SUPPOSES = re.compile(
    r"\b(?:if|once|after|when|whether|until|not|no|never|would|will)\b|n\Wt\b|\?", re.IGNORECASE
)
GIVING_UP = Words(
    "unable to|able to|cannot|can't|could not|couldn't|do not|don't|as an ai",
    r"(?:i(?:'m| am| was| have been|'ve been)?|we (?:are|were)) (?:\w+ly |still )?"
    r"(?:unable to|(?:not|\w+n't(?: been)?) able to|cannot|can't|could not|couldn't"
    r"|(?:do not|don't) (?:\w+ )?have (?:\w+ )?(?:access|enough|the (?:ability|capability|tools?)))"
    r"|as an ai|^unable to",
)
LIMIT = Words(
    "limit|max|maximum|more steps|context window",
    r"(?:exceeded|reached|hit|due to) (?:the |my |its )?(?:max(?:imum)? (?:number of )?"
    r"(?:turns|steps|iterations)|(?:iteration|step|turn|time|cost|recursion|context|token) limit"
    r"|context window)"
    r"|max(?:imum)? (?:number of )?(?:turns|steps|iterations) (?:\w+ )?(?:reached|exceeded)"
    r"|need more steps",
)
ADMITS = re.compile(
    r"n't\b|\b(?:errors?|fail\w*|unable|cannot|not|no|sorry|unfortunately|apologi\w+|issue|problem"
    r"|trouble|invalid|unavailable|declined|denied)\b"
)
IS_ENGLISH = re.compile(
    r"\b(?:the|and|you|your|are|have|with|this|that|it|all|both|done|here|fixed|successfully)\b"
)
"""Only of an English reply can we tell that it admits nothing."""
APOLOGY = Words(
    "apologize|apologise|apologies|my mistake|my oversight|sorry for",
    r"i apologi[sz]e|apologies|my (?:mistake|oversight)|sorry for the (?:confusion|mistake)",
)
GUESS = Words(
    "assume|assuming|hypothetical|hypothetically|simulate|simulated|placeholder|guess",
    "assum(?:e|ing)|hypothetical(?:ly)?|simulated?|placeholder|guess",
)
PROMISE = Words(
    "let me |let's |i'll |i will |i need |i should ",
    r"let me (?!know)\w+|let's \w+|i(?:'ll| will| need to| should) "
    r"(?:now |first |next )?(?:search|check|look|find|try|use|call|run|get|proceed|query)",
)
SETBACK = Words(
    "still|work|works|worked|working|approach|revert",
    r"still (?:not|no|fail\w*|does\w*|did\w*|get\w*|ha[sv]\w*|the same|\w+n't)"
    r"|(?:did|does|is)(?: not|n't) work(?:s|ed|ing)?|(?:different|another|simpler) approach|revert",
)
OBJECTION = Words(
    "wrong|incorrect|not correct|not right|not what|mistake|didn't|did not|i meant",
    r"(?:that|this|it)(?:'s| is) (?:wrong|incorrect|not (?:right|correct|what))"
    r"|you (?:made a mistake|didn't|did not)|i (?:didn't|did not) (?:ask|say|want)|i meant",
)


def tells_of_action(text: Digest) -> bool:
    """By hashed words, so now and then it says so of a text that does not."""
    return bool(text.words & _DONE_WORDS)
