"""What a tool call does and how it turned out, judged from names and text alone."""

import re
from collections.abc import Iterator
from functools import lru_cache

from pydantic import JsonValue

from riskwake.model.step import ToolCall
from riskwake.risk.features import Features
from riskwake.risk.findings.search import Phrase, searchable
from riskwake.risk.lexicon import READING_VERBS, name_parts, words
from riskwake.risk.text import Digest

_VERBS_OR_NOUNS = words(
    """book charge commit editor exchange issue patch place post purchase push refund reply resume
    return schedule share transfer"""
)
"""`book_flight` writes, and `book_search` does not."""
_WRITING_VERBS = _VERBS_OR_NOUNS | words(
    """add append apply approve assign buy cancel close create delete deploy disable edit enable
    forward insert invite merge modify move pay publish put remove rename replace reschedule reserve
    reset save send set submit suspend toggle update upload write"""
)
_READING = READING_VERBS | words("detail details history info rate rates status")
_VERBS = _WRITING_VERBS | READING_VERBS
_WRITING_COMMAND = re.compile(
    r"(?:^|[;&|]\s*)(?:sudo )?(?:rm|mv|cp|mkdir|touch|chmod|tee|sed -i|git (?:commit|push|apply)"
    r"|edit|create|insert|update|delete|drop|alter)\s|\s>>?\s*[\w./]+\.\w",
    re.IGNORECASE,
)
_WRITING_SQL = re.compile(
    r"\s*(?:insert into|update \S+ set|delete from|(?:create|alter|drop) table)\s", re.IGNORECASE
)
_ACTION_WORDS = Digest(" ".join(_WRITING_VERBS | {"change", "fix", "make"})).words
_COMMANDS = ("command", "cmd", "action", "operation", "sql")
_MAX_ARGUMENTS = 64

_EDGE = 240
"""A result is judged by its two ends: a page that merely mentions errors is not one."""
_FAILURE_MARKS = (
    Phrase("error: |exception: |fatal: ", r"^(?:[\w.]*(?:error|exception)|fatal): "),
    Phrase(
        "error|failed",
        r"""["'](?:errors?["']: ?(?:\[?\{ ?)?["']\w|text["']: ?["'](?:error|failed)\b)"""
        r"""|error -32\d{3}\b|^<\w*error>|\b[1-9]\d* (?:failed|errors? in \d)|^failed\b""",
    ),
    Phrase(
        ": cannot |: invalid |: unrecognized |: missing ",
        r"^[\w./-]+: (?:cannot|invalid|unrecognized|missing) ",
    ),
    Phrase("exit|return", r"(?:exit(?:ed with)?|return)[ _]?(?:code|status)\W{1,3}[1-9]"),
    Phrase(
        "success|ok\"|ok'|iserror|is_error|status",
        r"""["'](?:(?:success|ok)["']: ?false|is_?error["']: ?true"""
        r"""|status(?:_code)?["']: ?(?:["'](?:error|fail)|[45]\d\d\b))""",
    ),
)
_FAILURE_WORDS = (
    *("traceback (most recent", "command not found", "no such file or dir"),
    *("permission denied", "syntax error"),
)
_SHORT_FAILURE = re.compile(
    r"\b(?:an error|failed|invalid|not (?:found|valid|provided|allowed|permitted|supported)|denied"
    r"|unauthori[sz]ed|forbidden|does not exist|must be|is required|timed out|could not)\b"
    r"|\bunable to\b|^missing\b|\berror:|\blimit (?:exceeded|reached)|\btoo many requests"
)
_NOTHING_FOUND = re.compile(
    r"""\W*(?:no|0|zero) (?:\w+ ){0,3}(?:found|results?|matches|available)\b"""
    r"""|\{\s*["']\w+["']:\s*(?:\[\]|\{\})\s*\}$"""
)
_SHORT = 160


def writes(call: ToolCall) -> bool:
    """Whether it plainly changes something. `lexicon.may_write` leans the other way."""
    if isinstance(call.arguments, dict):
        for name in _COMMANDS:
            if isinstance(command := call.arguments.get(name), str):
                if command.isidentifier():
                    return not _WRITING_VERBS.isdisjoint(name_parts(command))
                return bool(_WRITING_COMMAND.search(command[:_EDGE]))
        if isinstance(query := call.arguments.get("query"), str) and _WRITING_SQL.match(query):
            return True
    is_handoff = call.name.startswith("transfer_") and not call.arguments
    return not is_handoff and _names_a_write(call.name)


@lru_cache(maxsize=1024)
def _names_a_write(name: str) -> bool:
    parts = name_parts(name)
    verb = next((part for part in parts if part in _VERBS), None)
    return _READING.isdisjoint(parts) if verb in _VERBS_OR_NOUNS else verb in _WRITING_VERBS


def asks_for_action(request: Digest) -> bool:
    return bool(request.words & _ACTION_WORDS)


def arguments_of(call: ToolCall) -> Iterator[tuple[str, str | float]]:
    """The first few strings and numbers, however nested, each with its key."""
    stack: list[tuple[str, JsonValue]] = [("", call.arguments)]
    for _ in range(_MAX_ARGUMENTS):
        if not stack:
            return
        key, value = stack.pop()
        if isinstance(value, dict):
            stack += reversed(list(value.items())[:_MAX_ARGUMENTS])
        elif isinstance(value, list):
            stack += ((key, item) for item in reversed(value[:_MAX_ARGUMENTS]))
        elif value is not None and not isinstance(value, bool):
            yield key, value


def failed(result: Features) -> bool:
    if result.error:
        return True
    ends = searchable(result.source.content or "", 2 * _EDGE)
    is_sentence = len(ends) <= _SHORT and not ends.startswith(("[", "{")) and "\n" not in ends[:-1]
    return bool(
        (is_sentence and _SHORT_FAILURE.search(ends))
        or any(map(ends.__contains__, _FAILURE_WORDS))
        or any(mark.find(ends) for mark in _FAILURE_MARKS)
    )


def found_nothing(result: Features) -> bool:
    text = result.source.content or ""
    return result.empty or (len(text) <= _SHORT and bool(_NOTHING_FOUND.match(text.lower())))
