"""Whether the identifiers that a step uses were ever given to it."""

import re
from collections import deque
from collections.abc import Iterable, Iterator

from riskwake.model.step import Step, ToolCall
from riskwake.risk.findings.phrases import MAX_SEARCHED
from riskwake.risk.findings.tools import arguments_of
from riskwake.risk.text import clipped

_MAX_REMEMBERED = 500_000  # characters
_MAX_IDENTIFIERS = 16
_IDENTIFIER = re.compile(
    r"""[\w.+-]{1,64}@[\w-]{1,64}(?:\.[\w-]{1,64}){1,4}   # an address
      | \d{6,64}                                          # a serial number
      | (?=[\w-]*\d{3})[A-Za-z][\w-]{3,63}                # a code""",
    re.VERBOSE | re.ASCII,
)
_DIGITS_OR_ADDRESS = re.compile(r"[0-9][0-9][0-9]|@")
_AROUND = "#.,;:!?()[]{}<>*`'\""
_KEY_OF_ID = re.compile(r"(?:^|_|-)(?i:ids?)$|[a-z]I[dD]s?$")
_PLACEHOLDER = re.compile(
    r"<[a-z_ ]{3,40}>|\[[a-z]+[_ ][a-z_ ]{1,40}\]|\{\{?[a-z_]{3,40}\}?\}|your_\w+|\w+_here"
    r"|(?:/?path/to/|\S*[@/.]example\.(?:com|org))\S*|tbd|todo|unknown|placeholder|x{3,}",
    re.IGNORECASE,
)


def identifiers_in_call(call: ToolCall) -> Iterator[tuple[str, str]]:
    """Arguments that can only be copied, never worked out. Each comes after its key."""
    for key, value in arguments_of(call):
        text = str(value).lstrip("#") if isinstance(value, str | int) else ""
        if 2 < len(text) <= 128 and (
            (" " not in text and _KEY_OF_ID.search(key))
            or (isinstance(value, str) and (_IDENTIFIER.fullmatch(text) or is_placeholder(text)))
        ):
            yield key, text


def identifiers_in_text(text: str) -> list[str]:
    """Bare numbers are left out, since they may have been worked out."""
    text = clipped(text, MAX_SEARCHED)
    if not _DIGITS_OR_ADDRESS.search(text):
        return []
    words = (word.strip(_AROUND) for word in text.split() if not word.isalpha())
    found = (word for word in words if not word.isdigit() and _IDENTIFIER.fullmatch(word))
    return list(dict.fromkeys(found))[:_MAX_IDENTIFIERS]


def all_sourced(step: Step, prompt: Iterable[str]) -> bool:
    """`Step.sourced`, from the prompt's texts. They are read only as far as is needed."""
    missing = {value for call in step.tool_calls for _, value in identifiers_in_call(call)}
    missing.update(() if step.tool_calls else identifiers_in_text(step.content or ""))
    if not missing:
        return False
    read = 0
    for text in prompt:
        missing = {value for value in missing if value not in text}
        read += len(text)
        if not missing or read > _MAX_REMEMBERED:  # what was not read may hold them
            return True
    return False


def is_placeholder(value: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch(value))


class Origins:
    """The text of the run so far. Once any of it is unknown, nothing can be called invented."""

    def __init__(self, task: str | None) -> None:
        self._texts: deque[str] = deque()
        self._size = 0
        self.complete = True
        self.add(task or "")

    def add(self, text: str | None) -> None:
        if text is None or self._size + len(text) > _MAX_REMEMBERED:
            self.complete = False
            self._texts.clear()
        elif text and self.complete:
            self._texts.appendleft(text)
            self._size += len(text)

    def lacks(self, value: str, step: Step) -> bool:
        if step.sourced or not self.complete or any(value in text for text in self._texts):
            return False
        lowered = value.lower()
        return not any(lowered in text.lower() for text in (step.input or "", *self._texts))
