"""What autogen_team.py and plain_loop.py share: a sum that agents pass along, and the options."""

import argparse
import random
import re
from dataclasses import dataclass

import riskwake
from local_model import DEFAULT_MODEL

INSTRUCTION = "Answer with one line."
TEMPERATURE, MAX_TOKENS = 0.6, 18
# A model this small answers worse with any correction in its prompt: just sample again.
RECOVERY = riskwake.Recovery(max_attempts=2, correction="none")


@dataclass(frozen=True)
class Relay:
    start: int
    addends: dict[str, int]
    """By agent, in order."""

    @property
    def task(self) -> str:
        return f"Start from {self.start}."

    def question(self, agent: str, heard: str) -> str:
        return f"What is {last_number(heard)} + {self.addends[agent]}?"

    def judge(self, answer: str) -> bool | riskwake.Failed:
        right = last_number(answer) == self.start + sum(self.addends.values())
        return right or riskwake.Failed("the final answer is wrong")


def make_relay(seed: int) -> Relay:
    rng = random.Random(seed)
    return Relay(rng.randint(12, 69), {f"agent_{n}": rng.randint(13, 49) for n in range(4)})


def last_number(text: str) -> int:
    numbers = re.findall(r"\d+", text.replace(",", ""))
    return int(numbers[-1]) if numbers else 0


def parse_options(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--tasks", type=int, default=3)
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a transformers or endpoint model")
    parser.add_argument("--base-url", help="an OpenAI-compatible endpoint; uses OPENAI_API_KEY")
    return parser.parse_args()


def narrate(event: riskwake.Event) -> None:
    if isinstance(event, riskwake.RunStarted):
        print(f"\n{event.run.task}")
    elif isinstance(event, riskwake.StepScored) and event.step.kind == "agent":
        said = " ".join((event.step.content or "").split())
        print(f"  {event.step.agent}  risk {event.assessment.risk:.2f}  {said[:60]}")
    elif isinstance(event, riskwake.RolledBack):
        rollback = event.run.attempts[-2].rollback
        print(f"  The check failed. Rolling back {len(rollback.redo) if rollback else 0} step(s).")
    elif isinstance(event, riskwake.RunEnded):
        passed = event.run.outcome is not None and event.run.outcome.success
        verdict = "Repaired" if event.run.recovered else "Passed" if passed else "Failed"
        print(f"  {verdict}. See it with: riskwake show {event.run.id[:8]}")
