"""The trajectories of SWE-agent and mini-swe-agent."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from riskwake.formats.dialects import chat, values
from riskwake.formats.dialects.parts import Call, Turn
from riskwake.formats.dialects.values import items, mapping
from riskwake.formats.transcripts.steps import Conversation, digest

_COMMAND = re.compile(r"```(?:bash|mswea_bash_command)\s*\n(.*?)\n```", re.DOTALL)


def recognises(record: Mapping[str, Any]) -> bool:
    is_mini = str(record.get("trajectory_format")).startswith("mini-swe-agent")
    if is_mini or "trajectory" not in record:
        return is_mini
    opening = mapping(next(iter(items(record.get("history") or record["trajectory"])), None))
    return "role" in opening or {"action", "observation"} <= opening.keys()


def runs(record: Mapping[str, Any], file: str) -> Iterator[dict[str, Any]]:
    conversation, has_acted = Conversation(), False
    is_swe_agent = "info" in record or "history" in record  # others may have a `trajectory` too
    history = record.get("history") or record.get("messages") or list(_history(record))
    for message in map(mapping, items(history)):
        if message.get("is_demo") or message.get("role") == "exit":
            continue
        for turn in chat.turns(message):
            if turn.role == "assistant":
                has_acted = True
                turn = turn if turn.calls else turn._replace(calls=_command(message, turn))
            elif turn.role == "user" and has_acted and is_swe_agent:  # only its shell answers it
                turn = Turn("tool", turn.text)
            conversation.add([turn], "history")
    # The file is named after the task, which nothing in it names.
    named = file.partition(".traj")[0] if ".traj" in file else None
    task_id = values.name(record.get("instance_id") or named)
    yield {
        **conversation.run(),
        "run_id": f"swe-agent/{digest(record)}",
        "task_id": task_id,
        "external_ids": [task_id] if task_id else [],
        "metadata": {"exit_status": mapping(record.get("info")).get("exit_status")},
    }


def _command(message: Mapping[str, Any], turn: Turn) -> tuple[Call, ...]:
    """Without function calling, a command is parsed out of the reply."""
    if words := str(message.get("action") or "").split():
        return (Call(words[0], {"command": str(message["action"]).strip()}),)
    return tuple(Call("bash", {"command": each}) for each in _COMMAND.findall(turn.text or "")[:1])


def _history(record: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for step in map(mapping, items(record.get("trajectory"))):
        if chat.is_message(step):
            yield dict(step)
        else:
            said = step.get("response") or step.get("thought")
            yield {"role": "assistant", "content": said, "action": step.get("action")}
            yield {"role": "tool", "content": step.get("observation")}
