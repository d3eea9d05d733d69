"""A loop with no framework passes a sum along, and is rolled back when it ends up wrong.

Needs: pip install ".[learn]" for the local model, or "." with --base-url
"""

import argparse
import os
from typing import Any

import httpx

import relay
import riskwake
from local_model import local_model


def ask(options: argparse.Namespace, question: str) -> tuple[str, list[dict[str, Any]] | None]:
    """The reply, and its logprobs."""
    chat = [{"role": "system", "content": relay.INSTRUCTION}, {"role": "user", "content": question}]
    if not options.base_url:
        return local_model(options.model, relay.TEMPERATURE, relay.MAX_TOKENS).complete(chat)[:2]
    response = httpx.post(
        f"{options.base_url.rstrip('/')}/chat/completions",
        headers={"Authorization": f"Bearer {os.environ.get('OPENAI_API_KEY', 'none')}"},
        json={
            "model": options.model,
            "messages": chat,
            "temperature": relay.TEMPERATURE,
            "logprobs": True,
        },
        timeout=120,
    )
    choice = response.raise_for_status().json()["choices"][0]
    return choice["message"]["content"], (choice.get("logprobs") or {}).get("content")


def run_task(problem: relay.Relay, options: argparse.Namespace) -> None:
    said: list[str] = []

    def solve(run: riskwake.AgentRun, task: str) -> str:
        # After a rollback `said` holds the kept replies, and the loop carries on from them.
        for agent in list(problem.addends)[len(said) :]:
            question = problem.question(agent, said[-1] if said else task)
            if correction := run.correction(agent):
                question = f"{correction}\n\n{question}"
            reply, logprobs = ask(options, question)
            run.step(agent, reply, parents=run.steps[-1:], logprobs=logprobs)
            said.append(reply)
            run.checkpoint()
        return said[-1]

    def restore(saved: list[str]) -> None:
        said[:] = saved

    agents = riskwake.watch(
        riskwake.Agents(),
        app="plain-relay",
        check=lambda task, answer: problem.judge(answer),
        recover=relay.RECOVERY,
        hooks=[relay.narrate],
    )
    agents.run(solve, problem.task, save=lambda: said, restore=restore)


def main() -> None:
    options = relay.parse_options(__doc__)
    for seed in range(options.tasks):
        run_task(relay.make_relay(seed), options)
        riskwake.flush()


if __name__ == "__main__":
    main()
