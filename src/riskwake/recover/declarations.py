"""What a rollback may do with each tool and node."""

import dataclasses
import re
from collections.abc import Mapping
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Literal

from riskwake.recover.settings import Declaration, Recovery

Group = Literal["tools", "nodes"]
Callee = tuple[Group, str]
Nature = Literal["harmless", "read_only_hint", "hand_off", "at_provider"]
"""What an adapter can tell of a tool. `harmless`: a framework's own, which has no effects."""


class Declarations:
    def __init__(self, recovery: Recovery) -> None:
        self._recoveries = [recovery]

    def of(self, group: Group, name: str, nature: Nature | None = None) -> Declaration | None:
        found = [each for r in self._recoveries if (each := _match(getattr(r, group), name))]
        if found:  # an inner app's declaration gives way to the outer's, unless that is `repeat`
            return next((each for each in found if each != "repeat"), "repeat")
        trusted = nature == "read_only_hint" and self._recoveries[0].trust_read_only_hints
        return "repeat" if trusted or nature == "harmless" else None

    def add(self, inner: Recovery) -> None:
        """An inner app's. Its patterns might match the outer's tools, so none may free one."""
        tools = {n: how for n, how in inner.tools.items() if how != "repeat" or not _is_pattern(n)}
        if (inner := dataclasses.replace(inner, tools=tools)) not in self._recoveries:
            self._recoveries.append(inner)

    def missing(self, group: Group, name: str, nature: Nature | None) -> tuple[str, str]:
        """Why an undeclared call is a barrier, and the line that would lift it."""
        if group == "nodes":
            reason = f"node {name} runs tools by itself, and is not declared"
        else:
            reason = f"tool {name} is not declared"
            declared = [known for recovery in self._recoveries for known in recovery.tools]
            for alike in get_close_matches(name, declared, n=1, cutoff=0.8):
                reason += f", though {alike} is"
        return reason, how_to_declare(group, name, nature)


def _is_pattern(name: str) -> bool:
    return "*" in name or "?" in name


def _match(declared: Mapping[str, Declaration], name: str) -> Declaration | None:
    """The exact name, else the pattern with the most fixed characters, else the more careful."""
    if name in declared:
        return declared[name]
    best = max(
        (pattern for pattern in declared if _is_pattern(pattern) and fnmatchcase(name, pattern)),
        key=lambda pattern: (len(re.sub(r"[*?]", "", pattern)), declared[pattern] != "repeat"),
        default=None,
    )
    return None if best is None else declared[best]


def how_to_declare(group: Group, name: str, nature: Nature | None = None) -> str:
    repeat = f'Recovery({group}={{"{name}": "repeat"}})'
    if nature == "read_only_hint":
        return f"{repeat}, or trust_read_only_hints=True: its server says that it only reads"
    if nature == "hand_off":
        return f"{repeat} if it only hands off"
    if nature == "at_provider":  # its single calls are never seen, so `once` could not be kept
        return f"{repeat} if the provider's calls of it change nothing"
    # The line that is pasted without thought must be the one that cannot pay twice.
    return f'Recovery({group}={{"{name}": "once"}}), or Undo(fn), or "repeat" if it has no effects'
