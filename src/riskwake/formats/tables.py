"""The rows of a CSV file, as tools export them and as spreadsheets save them."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from riskwake.formats.documents import Document, Reader
from riskwake.model.errors import InputError
from riskwake.model.limits import MAX_RUN_BYTES

_DELIMITERS = ",;\t|"
_MAX_TITLE_ROWS = 10


def plain_name(column: str) -> str:
    """Equal for `traceId`, `trace_id` and `Trace ID`."""
    return re.sub(r"[\W_]+", "", column.casefold())


def rows(reader: Reader, is_header: Callable[[Sequence[str]], bool]) -> Iterator[Document] | None:
    """None unless one of the first lines is a header. `is_header` gets the plain names."""
    csv.field_size_limit(MAX_RUN_BYTES)
    lines = reader.lines()
    for number, line in enumerate(islice(lines, _MAX_TITLE_ROWS), reader.line):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            header = [cell.strip() for cell in cells]
            if len(header) > 1 and is_header([plain_name(cell) for cell in header]):
                return _below(header, lines, delimiter, reader.name, number)
    return None


def _below(
    header: list[str], lines: Iterator[str], delimiter: str, name: str, above: int
) -> Iterator[Document]:
    table = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        place = f"{name}, line {above + table.line_num + 1}"
        try:
            cells = [cell.strip() for cell in next(table)]
        except StopIteration:
            return
        except csv.Error as error:
            raise InputError(f"{place}: not CSV: {error}") from None
        if any(cells[len(header) :]):
            raise InputError(f"{place}: has {len(cells)} cells, and the header {len(header)}")
        if any(cells) and [cell.lstrip("\ufeff") for cell in cells] != header:
            yield Document(place, {k: v for k, v in zip(header, cells, strict=False) if v})
