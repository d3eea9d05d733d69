"""Multi-step arithmetic tasks, and their true answers."""

import operator
import random
from collections.abc import Mapping
from dataclasses import dataclass

_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul}


@dataclass(frozen=True)
class Operation:
    left: int | str
    """A number, or the name of the agent whose answer to use."""
    sign: str
    right: int | str

    @property
    def parents(self) -> list[str]:
        return [side for side in (self.left, self.right) if isinstance(side, str)]

    def operands(self, answers: Mapping[str, int]) -> tuple[int, int]:
        left, right = (answers[s] if isinstance(s, str) else s for s in (self.left, self.right))
        return left, right

    def result(self, answers: Mapping[str, int]) -> int:
        return int(_OPERATORS[self.sign](*self.operands(answers)))


Task = dict[str, Operation]
"""By agent, parents first. The last agent's answer is the team's."""


def make_task(seed: int) -> Task:
    """Four to nine operations: one chain, or two that join."""
    rng = random.Random(seed)
    size = rng.randint(4, 9)
    second_start = rng.randint(1, size - 3) if rng.random() < 0.5 else None
    join = rng.randint(second_start + 1, size - 1) if second_start else None
    names = [f"agent_{number}" for number in range(size)]
    task: Task = {}
    for number, name in enumerate(names):
        if number in (0, second_start):
            task[name] = Operation(rng.randint(12, 69), "+", rng.randint(3, 29))
        elif second_start and number == join:
            task[name] = Operation(names[second_start - 1], "+", names[number - 1])
        else:
            sign = rng.choices("+-*", (6, 3.5, 0.5))[0]
            task[name] = Operation(
                names[number - 1], sign, rng.randint(2, 4 if sign == "*" else 29)
            )
    return task


def describe(task: Task) -> str:
    return "; ".join(f"{name}: {op.left} {op.sign} {op.right}" for name, op in task.items())


def true_answers(task: Task) -> dict[str, int]:
    answers: dict[str, int] = {}
    for name, operation in task.items():
        answers[name] = operation.result(answers)
    return answers
