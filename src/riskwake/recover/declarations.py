"""What a rollback may do with each tool and node."""

from difflib import get_close_matches
from typing import Literal

from riskwake.recover.settings import Declaration, Recovery

Group = Literal["tools", "nodes"]
Callee = tuple[Group, str]


class Declarations:
    def __init__(self, recovery: Recovery) -> None:
        self._declared: dict[Group, dict[str, Declaration]] = {
            "tools": dict(recovery.tools),
            "nodes": dict(recovery.nodes),
        }

    def of(self, group: Group, name: str) -> Declaration | None:
        return self._declared[group].get(name)

    def add(self, more: Recovery) -> None:
        """An inner app's declarations. They give way to ours, unless ours is `repeat`."""
        for ours, declared in zip(self._declared.values(), (more.tools, more.nodes), strict=True):
            for name, declaration in declared.items():
                if ours.get(name) in (None, "repeat"):
                    ours[name] = declaration

    def missing(self, group: Group, name: str) -> tuple[str, str]:
        """Why an undeclared call is a barrier, and the line that would lift it."""
        if group == "nodes":
            reason = f"node {name} runs tools by itself, and is not declared"
        else:
            reason = f"tool {name} is not declared"
            for alike in get_close_matches(name, self._declared[group], n=1, cutoff=0.8):
                reason += f", though {alike} is"
        return reason, how_to_declare(group, name)


def how_to_declare(group: Group, name: str) -> str:
    # The line that is pasted without thought must be the one that cannot pay twice.
    return f'Recovery({group}={{"{name}": "once"}}), or Undo(fn), or "repeat" if it has no effects'
