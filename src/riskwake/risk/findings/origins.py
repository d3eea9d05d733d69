"""Whether the identifiers that a step uses were ever given to it."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice, product

from riskwake.model.step import Step, ToolCall
from riskwake.risk.findings.search import MAX_SEARCHED
from riskwake.risk.findings.tools import arguments_of
from riskwake.risk.text import Digest, clipped

_MAX_REMEMBERED = 500_000  # characters
_MAX_IDENTIFIERS = 16
_MAX_CODES, _MAX_NUMBERS = 6, 40
_ADDRESS = r"[\w.+-]{1,64}@[\w-]{1,64}(?:\.[\w-]{1,64}){1,4}"
_CODE = r"\d{6,64}|(?=[\w-]{0,60}\d{3})[A-Za-z][\w-]{3,63}"
_IDENTIFIER = re.compile(f"{_ADDRESS}|{_CODE}", re.ASCII)
_ADDRESS_IN_TEXT = re.compile(rf"(?<![\w.+-]){_ADDRESS}", re.ASCII)
_NAMES = "id|reference|confirmation|tracking|ticket|order|booking|reservation|invoice|account"
_NAME_WORDS = Digest(_NAMES).words
_NAMED_CODE = re.compile(
    rf"\b(?:{_NAMES})(?: number| code| id)?(?: is)?[\s:*`'\"#]{{1,8}}({_CODE})\b",
    re.ASCII | re.IGNORECASE,
)
_DIGITS = re.compile(r"[0-9][0-9][0-9][\w-]*")
_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_NUMBER = re.compile(r"\d[\d,]{0,20}(?:\.\d{1,9})?")
_KEY_OF_AMOUNT = re.compile("amount|price|total|cost", re.IGNORECASE)
_KEY_OF_ID = re.compile(r"(?:^|_|-)(?i:ids?)$|[a-z]I[dD]s?$")
_KEY_OF_PROSE = re.compile(
    r"(?:name|title|label|text|str|string|content|body|pattern|regex|query|branch|model)$", re.I
)
"""What an agent may fairly make up."""
_PLACEHOLDER = re.compile(
    r"<[a-z_ ]{3,40}>|\[[a-z]+[_ ][a-z_ ]{1,40}\]|\{\{?[a-z_]{3,40}\}?\}|your_\w+|\w+_here"
    r"|(?:/?path/to/|\S*[@/.]example\.(?:com|org))\S*|tbd|placeholder|x{3,}",
    re.IGNORECASE,
)


def identifiers_in_call(call: ToolCall) -> Iterator[tuple[str, str]]:
    """Arguments that can only be copied, never worked out. Each comes after its key."""
    for key, value in arguments_of(call):
        text = str(value).lstrip("#") if isinstance(value, str) or _is_serial(value) else ""
        if not 2 < len(text) <= 128 or _KEY_OF_PROSE.search(key):
            continue
        by_key = " " not in text and _KEY_OF_ID.search(key)
        by_shape = isinstance(value, str) and _IDENTIFIER.fullmatch(text)
        if by_key or by_shape or is_placeholder(text):
            yield key, text


def _is_serial(number: float) -> bool:
    return isinstance(number, int) and 0 < number < 10**30


def amounts_in_call(call: ToolCall) -> Iterator[tuple[str, float]]:
    for key, value in arguments_of(call):
        if not isinstance(value, str) and 0 < abs(value) < 1e15 and _KEY_OF_AMOUNT.search(key):
            yield key, value


def identifiers_in_text(text: str, digest: Digest | None = None) -> list[str]:
    """Addresses, and codes that are given as an order's or the like. Others may be knowledge."""
    text = clipped(text, MAX_SEARCHED)
    found = _ADDRESS_IN_TEXT.findall(text) if "@" in text else []
    if digest is None or digest.words & _NAME_WORDS:
        for digits in islice(_runs_of_digits(text), _MAX_CODES):
            found += _NAMED_CODE.findall(text, max(0, digits.start() - 40), digits.end())[-1:]
    return list(dict.fromkeys(found))[:_MAX_IDENTIFIERS]


def _runs_of_digits(text: str) -> Iterator[re.Match[str]]:
    """As `_DIGITS.finditer`, which is slower to pass over the rest."""
    zeros, end = text.encode("ascii", "replace").translate(_TO_ZERO), 0
    while (at := zeros.find(b"000", end)) >= 0 and (digits := _DIGITS.match(text, at)):
        end = digits.end()
        yield digits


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

    def lacks_amount(self, amount: float, step: Step) -> bool:
        """It was neither given, nor is it one step of arithmetic away from recent numbers."""
        if step.earlier_turns or not self.complete:
            return False
        amount, texts = abs(amount), (step.input or "", *self._texts)
        if any(f"{amount:.15g}" in text for text in texts):
            return False
        written = (number[0] for text in texts for number in _NUMBER.finditer(text))
        numbers = [float(number.replace(",", "")) for number in islice(written, _MAX_NUMBERS + 1)]
        if len(numbers) > _MAX_NUMBERS:  # too many to tell what could not be worked out
            return False
        pairs = product([0.0, *numbers], repeat=2)
        derived = (value for a, b in pairs for value in (a + b, a - b, a * b, a * b / 100))
        return not any(abs(value - amount) < 0.01 for value in (sum(numbers), *derived))
