"""The results of tau-bench and τ²."""

from collections.abc import Iterator, Mapping
from typing import Any

from riskwake.formats.dialects import exchange
from riskwake.formats.dialects.values import mapping
from riskwake.formats.entries import Entry
from riskwake.formats.run_schema import Id
from riskwake.formats.transcripts.steps import Conversation, digest

_FULL_REWARD = 1 - 1e-6


class _Reward(Entry):
    reward: float | None = None


class _Result(_Reward):
    task_id: Id
    traj: list[dict[str, Any]]


class _Simulation(Entry):
    id: Id
    task_id: Id
    reward_info: _Reward = _Reward()
    messages: list[dict[str, Any]]


class _Results(Entry):
    simulations: list[_Simulation]


def recognises(record: Mapping[str, Any]) -> bool:
    return "traj" in record or "simulations" in record


def runs(record: Mapping[str, Any], _file: str) -> Iterator[dict[str, Any]]:
    return _tau2(record) if "simulations" in record else _tau_bench(record)


def _tau_bench(record: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    result = _Result.model_validate(record)
    # Each domain numbers its tasks from 0 and the file names no domain, but its policy tells.
    policy = digest(
        [each.get("content") for each in result.traj[:1] if each.get("role") == "system"]
    )
    task_id = f"tau-bench/{policy[:6]}/{result.task_id}"
    run = Conversation().add_messages(result.traj, "traj").run() | _verdict(result.reward)
    yield run | {"run_id": f"{task_id}/{digest(record)}", "task_id": task_id}


def _tau2(record: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    info = mapping(record.get("info"))
    environment = mapping(info.get("environment_info"))
    domain = environment.get("domain_name") or "unknown"
    model = mapping(info.get("agent_info")).get("llm") or "unknown"
    tools = [
        {"name": name, "description": mapping(tool).get("doc")}
        for name, tool in mapping(environment.get("tool_defs")).items()
    ]
    for simulation in _Results.model_validate(record).simulations:
        conversation = Conversation()
        conversation.add(exchange.instructions(environment.get("policy")), "policy")
        yield {
            **conversation.add_messages(simulation.messages).run(tools),
            **_verdict(simulation.reward_info.reward),
            "run_id": f"tau2/{simulation.id}",
            "task_id": f"tau2/{domain}/{simulation.task_id}",
            "system": f"tau2-{domain}/{model}",
        }


def _verdict(reward: float | None) -> dict[str, Any]:
    if reward is None:
        return {}
    success = reward >= _FULL_REWARD
    return {"success": success, "outcome": {"success": success, "source": "file", "score": reward}}
