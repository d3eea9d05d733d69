"""JSON documents out of a file, however it was saved."""

import codecs
import gzip
import io
import json
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from riskwake.model.errors import InputError
from riskwake.model.limits import MAX_NESTING, MAX_RUN_BYTES

_TOO_LARGE = f"is larger than the limit of {MAX_RUN_BYTES // 2**20} MiB for one document"


def _as_windows_text(error: UnicodeError) -> tuple[str, int]:
    """Bytes that are not UTF-8 nearly always come from a Windows editor's "ANSI"."""
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("riskwake.ansi", _as_windows_text)


class Document(NamedTuple):
    place: str
    """The file and line, for messages."""
    value: Any


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedReader]:
    """The file's bytes, or standard input's for `-`, unzipped if need be."""
    try:
        with ExitStack() as stack:
            raw: Any = sys.stdin.buffer
            if str(path) != "-":
                raw = stack.enter_context(path.open("rb"))
            stream = io.BufferedReader(raw)
            if stream.peek(2).startswith(b"\x1f\x8b"):
                stream = io.BufferedReader(gzip.GzipFile(fileobj=stream))
            yield stream
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: the gzip data is damaged or cut short ({error})") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None


def read_documents(path: Path) -> Iterator[Document]:
    with open_bytes(path) as stream:
        yield from documents(stream, str(path))


def documents(stream: io.BufferedReader, name: str) -> Iterator[Document]:
    """Each value of JSON Lines, or of JSON laid out over many lines."""
    encoding = json.detect_encoding(stream.peek(4)[:4])
    text = io.TextIOWrapper(stream, encoding=encoding, errors="riskwake.ansi")
    number, any_whole_line = 0, False
    while line := text.readline(MAX_RUN_BYTES + 1):
        number += 1
        if len(line) > MAX_RUN_BYTES:
            raise InputError(f"{name}, line {number}: {_TOO_LARGE}")
        # Files joined with `cat` keep their byte order marks; DOS tools end on Ctrl-Z.
        line = line.strip("\ufeff\x1a \t\n")
        if not line:
            continue
        if not any_whole_line and _opens_layout(line):
            yield from _parse(f"{line}\n{text.read(MAX_RUN_BYTES)}", name, number)
            return
        any_whole_line = True
        yield from _parse(line, name, number)


def _opens_layout(line: str) -> bool:
    return line[0] in "[{" and line[-1] in "[{,"


def _parse(text: str, name: str, first_line: int) -> Iterator[Document]:
    if len(text) > MAX_RUN_BYTES:
        raise InputError(f"{name}, line {first_line}: {_TOO_LARGE}")
    decoder = json.JSONDecoder(strict=False)
    start, line = 0, first_line
    while start < len(text):
        place = f"{name}, line {line}"
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            place = f"{name}, line {first_line + error.lineno - 1}"
            raise InputError(f"{place}: not JSON: {error.msg} (column {error.colno})") from None
        except RecursionError:
            raise InputError(f"{place}: nested deeper than {MAX_NESTING} levels") from None
        except ValueError:
            raise InputError(f"{place}: holds a number with thousands of digits") from None
        yield Document(place, value)
        while end < len(text) and text[end].isspace():
            end += 1
        line += text.count("\n", start, end)
        start = end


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
