"""Keeps a model's replies, so that none is paid for twice."""

import tempfile
from contextlib import suppress
from pathlib import Path

from riskwake.util.lru import LRU

_REMEMBERED = 10_000


class ReplyCache:
    """The latest replies in memory, and all of them in a folder if there is one."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._recent: LRU[str] = LRU(_REMEMBERED)

    def get(self, key: str) -> str | None:
        if (reply := self._recent.get(key)) is None and self._folder:
            with suppress(OSError, UnicodeError):
                return (self._folder / key).read_text("utf-8")
        return reply

    def put(self, key: str, reply: str) -> None:
        self._recent.put(key, reply)
        if self._folder:
            with suppress(OSError):  # a reply that cannot be kept is still a reply
                if not self._folder.exists():
                    self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                    (self._folder / ".gitignore").write_text("*\n")
                with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
                    file.write(reply.encode(errors="replace"))
                Path(file.name).replace(self._folder / key)
