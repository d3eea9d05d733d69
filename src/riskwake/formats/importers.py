"""Other tools' result files, as runs. Each kind is recognised by its content."""

import hashlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, JsonValue, ValidationError

from riskwake.formats.chat_messages import Message, first_request, steps_of
from riskwake.formats.documents import Document, read_documents, too_deep
from riskwake.formats.run_file import decode_run
from riskwake.model.base import Record, explain
from riskwake.model.errors import InputError
from riskwake.model.limits import MAX_NESTING
from riskwake.model.recording import Recording

_Runs = Iterator[dict[str, Any]]
_FULL_REWARD = 1 - 1e-6


class _Loose(Record):
    model_config = ConfigDict(coerce_numbers_to_str=True)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _conversation(messages: list[Message], reward: float | None = None) -> dict[str, Any]:
    steps = steps_of(messages)
    success = None if reward is None else reward >= _FULL_REWARD
    return {"task": first_request(steps), "steps": steps, "success": success}


class _TauResult(_Loose):
    task_id: str
    reward: float | None = None
    traj: list[Message]


def _tau_bench(value: Any) -> _Runs:
    result = _TauResult.model_validate(value)
    # Each domain numbers its tasks from 0 and the file names no domain, but its policy tells.
    policy = _digest([message.content for message in result.traj[:1] if message.role == "system"])
    task_id = f"tau-bench/{policy[:6]}/{result.task_id}"
    run = _conversation(result.traj, result.reward)
    yield run | {"run_id": f"{task_id}/{_digest(value)}", "task_id": task_id}


class _Reward(_Loose):
    reward: float | None = None


class _Simulation(_Loose):
    id: str
    task_id: str
    reward_info: _Reward | None = None
    messages: list[Message]


class _Tau2Results(_Loose):
    simulations: list[_Simulation]


def _tau2(value: Any) -> _Runs:
    domain = _at(value, "info", "environment_info", "domain_name") or "unknown"
    model = _at(value, "info", "agent_info", "llm") or "unknown"
    for simulation in _Tau2Results.model_validate(value).simulations:
        reward = simulation.reward_info.reward if simulation.reward_info else None
        yield _conversation(simulation.messages, reward) | {
            "run_id": f"tau2/{simulation.id}",
            "task_id": f"tau2/{domain}/{simulation.task_id}",
            "system": f"tau2-{domain}/{model}",
        }


class _Turn(_Loose):
    role: str
    name: str | None = None
    content: JsonValue = None


class _WhoAndWhen(_Loose):
    question: str | None = None
    question_ID: str | None = None
    history: list[_Turn]
    mistake_step: int | None = None


def _who_and_when(value: Any) -> _Runs:
    log = _WhoAndWhen.model_validate(value)
    kinds = {"human": "user", "Computer_terminal": "tool"}
    # Magentic-One writes a role such as "Orchestrator (-> WebSurfer)", and no name.
    speakers = [turn.name or turn.role.partition(" (")[0] for turn in log.history]
    yield {
        "run_id": f"who-and-when/{_digest(value)}",
        "task_id": log.question_ID and f"who-and-when/{log.question_ID}",
        "task": log.question,
        "system": "AG2" if any(turn.name for turn in log.history) else "Magentic-One",
        "success": None if log.mistake_step is None else False,
        "decisive_step": log.mistake_step,
        "steps": [
            {"agent": speaker, "kind": kinds.get(speaker, "agent"), "content": turn.content or ""}
            for speaker, turn in zip(speakers, log.history, strict=True)
        ],
    }


class _Chat(_Loose):
    messages: list[Message]


def _chat(value: Any) -> _Runs:
    own = {
        k: value[k] for k in ("run_id", "task", "task_id", "success") if value.get(k) is not None
    }
    run = _conversation(_Chat.model_validate(value).messages)
    system = model if isinstance(model := value.get("model"), str) else None
    yield run | {"run_id": f"chat/{_digest(value)}", "system": system} | own


_BY_KEY: dict[str, Callable[[Any], _Runs]] = {
    "simulations": _tau2,
    "traj": _tau_bench,
    "history": _who_and_when,
    "messages": _chat,
}


def import_file(path: Path) -> Iterator[Recording]:
    found = False
    for place, value in _records(path):
        keys = value.keys() if isinstance(value, dict) else ()
        convert = next((convert for key, convert in _BY_KEY.items() if key in keys), None)
        if "steps" in keys and convert is None:
            raise InputError(f"{place}: is a run file already, which every command reads as it is")
        if convert is None:
            raise InputError(
                f"{place}: is not a tau-bench or τ² result, a Who&When log or chat messages"
            )
        try:
            if too_deep(value):
                raise InputError(f"nested deeper than {MAX_NESTING} levels")
            runs = list(convert(value))
        except ValidationError as error:
            raise InputError(f"{place}: {explain(error)}") from None
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
        for run in runs:
            found = True
            yield decode_run(Document(place, run))
    if not found:
        raise InputError(f"{path}: holds no runs")


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and "role" in value


def _records(path: Path) -> Iterator[Document]:
    """One for each result. Bare messages, in a list or one a line, make a conversation."""
    loose = []
    for place, value in read_documents(path):
        if _is_message(value):
            loose.append(value)
        elif isinstance(value, list) and not any(map(_is_message, value)):
            for index, item in enumerate(value):
                yield Document(f"{place}, item {index}", _wrapped(item))
        else:
            yield Document(place, _wrapped(value))
    if loose:
        yield Document(str(path), _wrapped(loose))


def _wrapped(value: Any) -> Any:
    return {"messages": value} if isinstance(value, list) else value
