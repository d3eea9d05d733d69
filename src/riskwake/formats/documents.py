"""JSON documents out of a file, however it was saved, and one at a time however long it is."""

import codecs
import io
import json
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from riskwake.formats.streams import open_bytes
from riskwake.model.errors import InputError
from riskwake.model.limits import MAX_NESTING, MAX_RUN_BYTES
from riskwake.util.faults import log

TOO_DEEP = f"nested deeper than {MAX_NESTING} levels"
TOO_LARGE = f"is larger than the limit of {MAX_RUN_BYTES // 2**20} MiB for one document"
# Files joined with `cat` keep their byte order marks; DOS tools end on Ctrl-Z.
_GAP = re.compile(r"[\s\ufeff\x1a]*")
_GOES_ON = re.compile(r"[^\n]*[\[{,]\s*\n")
_CHUNK = 2**20
_LONGEST_LITERAL = len("-Infinity")
_DECODER = json.JSONDecoder(strict=False)


class Document(NamedTuple):
    place: str
    """The file and line, for messages."""
    value: Any
    within: str | None = None
    """The place of the list that it is an item of."""


def text_of(stream: io.BufferedReader, name: str) -> io.TextIOWrapper:
    """In one of JSON's encodings. Since 0.1.0, bytes that are not UTF-8 are Windows-1252."""

    def windows_1252(error: Any) -> tuple[str, int]:
        warn()
        return error.object[error.start : error.end].decode("cp1252", "replace"), error.end

    warn = cache(lambda: log.warning("%s: is not UTF-8, and was read as Windows-1252", name))
    codecs.register_error("riskwake", windows_1252)
    encoding = json.detect_encoding(stream.peek(4)[:4])
    return io.TextIOWrapper(stream, encoding, "riskwake" if "utf-8" in encoding else "replace")


def read_documents(path: Path) -> Iterator[Document]:
    with open_bytes(path) as stream:
        yield from Reader(stream, str(path))


class Reader:
    """Each value of JSON Lines, or of JSON laid out over many lines. A list gives its items."""

    def __init__(self, stream: io.BufferedReader, name: str) -> None:
        self.name, self._text = name, text_of(stream, name)
        self._buffer, self._at, self.line = "", 0, 1

    def is_json(self) -> bool:
        return self._peek() in "[{"

    def lines(self) -> Iterator[str]:
        """From the first that is not blank, for a file that is no JSON."""
        yield from io.StringIO(self._buffer)
        yield from iter(lambda: self._text.readline(MAX_RUN_BYTES), "")

    def opening(self) -> str:
        return self._buffer[self._at : self._at + 40].partition("\n")[0]

    def __iter__(self) -> Iterator[Document]:
        while next_character := self._peek():
            place = self._place()
            if next_character == "[":
                yield from self._items(place)
            elif next_character == "{":
                yield Document(place, self._value())
            else:
                raise InputError(
                    f"{place}: is not a JSON object or list: it begins {self.opening()!r}"
                )

    def _items(self, place: str) -> Iterator[Document]:
        index = 0
        self._advance(self._at + 1)
        while (next_character := self._peek()) != "]":
            if not next_character or (index and next_character != ","):
                cause = "Expecting ',' delimiter" if next_character else "it is cut short"
                raise InputError(f"{self._place() if next_character else place}: not JSON: {cause}")
            self._advance(self._at + bool(index))
            self._peek()
            yield Document(f"{self._place()}, item {index}", self._value(), place)
            index += 1
        self._advance(self._at + 1)

    def _value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                at_end = len(self._buffer) - error.pos <= _LONGEST_LITERAL
                if not ((at_end or error.msg.startswith("Unterminated")) and self._read_on()):
                    raise self._not_json(error) from None
            except RecursionError:
                raise InputError(f"{self._place()}: {TOO_DEEP}") from None
            except ValueError:
                raise InputError(
                    f"{self._place()}: holds a number with thousands of digits"
                ) from None
            else:
                self._advance(end)
                return value

    def _not_json(self, error: json.JSONDecodeError) -> InputError:
        below = self._buffer.count("\n", self._at, error.pos)
        # Among whole lines, one that was cut short runs into the next, and should be named itself.
        ran_on = below and not _GOES_ON.match(self._buffer, self._at)
        if ran_on or not self._buffer[error.pos :].strip() or error.msg.startswith("Unterminated"):
            return InputError(f"{self._place()}: not JSON: it is cut short")
        return InputError(f"{self._place(below)}: not JSON: {error.msg} (column {error.colno})")

    def _read_on(self) -> bool:
        held = self._buffer[self._at :]
        if len(held) > MAX_RUN_BYTES:
            raise InputError(f"{self._place()}: {TOO_LARGE}")
        if more := self._text.read(min(max(3 * len(held), _CHUNK), MAX_RUN_BYTES + 1 - len(held))):
            self._buffer, self._at = held + more, 0
        return bool(more)

    def _peek(self) -> str:
        """The next character that is no padding, or nothing at the end."""
        while True:
            self._advance(gap.end() if (gap := _GAP.match(self._buffer, self._at)) else self._at)
            if self._at < len(self._buffer):
                return self._buffer[self._at]
            # By the line, so that a pipe's is not kept waiting.
            self._buffer, self._at = self._text.readline(_CHUNK), 0
            if not self._buffer:
                return ""

    def _advance(self, to: int) -> None:
        self.line += self._buffer.count("\n", self._at, to)
        self._at = to

    def _place(self, below: int = 0) -> str:
        return f"{self.name}, line {self.line + below}"


def too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = [
            v for item in containers for v in (item.values() if isinstance(item, dict) else item)
        ]
    return True
