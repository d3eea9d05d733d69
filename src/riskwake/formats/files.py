"""Reads the runs in a file, whatever kind it is."""

from collections.abc import Iterator
from pathlib import Path

from riskwake.formats.documents import Document, read_documents
from riskwake.formats.run_file import decode_run
from riskwake.model.errors import InputError
from riskwake.model.recording import Recording


def read_recordings(path: Path) -> Iterator[Recording]:
    """Streams the file's runs. Those before a bad one are yielded before the error."""
    found = False
    for document in read_documents(path):
        for item in _items(document):
            found = True
            yield decode_run(item)
    if not found:
        raise InputError(f"{path}: holds no runs")


def _items(document: Document) -> Iterator[Document]:
    if isinstance(document.value, list):
        for index, value in enumerate(document.value):
            yield Document(f"{document.place}, item {index}", value)
    else:
        yield document
