"""The logs of the Who&When data set."""

from collections.abc import Iterator, Mapping
from typing import Any

from riskwake.formats.dialects import exchange
from riskwake.formats.dialects.values import mapping
from riskwake.formats.entries import Entry, LooseText
from riskwake.formats.run_schema import Id
from riskwake.formats.transcripts.steps import digest

_KINDS = {"human": "user", "Computer_terminal": "tool"}


class _Turn(Entry):
    role: str
    name: str | None = None
    content: LooseText = None


class _Log(Entry):
    question: str | None = None
    question_ID: Id | None = None
    history: list[_Turn]
    mistake_step: int | None = None


def recognises(record: Mapping[str, Any]) -> bool:
    return "history" in record and ("question" in record or "mistake_step" in record)


def runs(record: Mapping[str, Any], _file: str) -> Iterator[dict[str, Any]]:
    log = _Log.model_validate(record)
    # Magentic-One writes a role such as "Orchestrator (-> WebSurfer)", and no name.
    speakers = [turn.name or turn.role.partition(" (")[0] for turn in log.history]
    told = mapping(record.get("system_prompt")).items()
    specs = (exchange.spec_of(exchange.instructions(text), None, name) for name, text in told)
    yield {
        "run_id": f"who-and-when/{digest(record)}",
        "task_id": log.question_ID and f"who-and-when/{log.question_ID}",
        "task": log.question,
        "system": "AG2" if any(turn.name for turn in log.history) else "Magentic-One",
        "agents": [spec.model_dump() for spec in specs if spec],
        "success": None if log.mistake_step is None else False,
        "decisive_step": log.mistake_step,
        "steps": [
            {"agent": speaker, "kind": _KINDS.get(speaker, "agent"), "content": turn.content or ""}
            for speaker, turn in zip(speakers, log.history, strict=True)
        ],
    }
