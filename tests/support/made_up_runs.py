"""Runs with known causes of failure. They test mechanics, and are no evidence of accuracy."""

import random


def chain(rng, name, **fields):
    """Doubtful steps tend to err, and an error is passed on unless the checker rejects it."""
    steps, wrong, decisive = [], False, None
    for index in range(rng.randint(3, 6)):
        errs = not wrong and rng.random() < 0.18
        if errs:
            wrong, decisive = True, index
        steps.append(
            {
                "agent": f"worker{index % 2}",
                "content": f"The running total is {rng.randint(1, 99)}.",
                "mean_logprob": -rng.uniform(0.3, 1.5) if errs else -rng.uniform(0, 0.45),
                "parents": [index - 1] if index else [],
                "correct": not wrong,
            }
        )
    run = {"run_id": name, "task": f"Add up list {name}.", "success": not wrong}
    return {**run, "decisive_step": decisive, "steps": steps, **fields}


def support(rng, name, **fields):
    """No signals and no step labels. A refund to an order that nobody named usually fails."""
    order, invents = rng.randint(10_000, 99_999), rng.random() < 0.4
    refund = {"name": "refund", "arguments": {"order": order + invents}}
    steps = [
        {"agent": "user", "kind": "user", "content": f"Please refund order {order}."},
        *[{"agent": "bot", "content": "One moment."}] * rng.randint(0, 3),
        {"agent": "bot", "content": "", "tool_calls": [refund]},
        {"agent": "refund", "kind": "tool", "content": "done"},
        {"agent": "bot", "content": "Your refund is on its way."},
    ]
    success = invents == (rng.random() < 0.08)
    return {"run_id": name, "success": success, "steps": steps, **fields}


def many(make, count, seed=0, **fields):
    rng = random.Random(seed)
    return [make(rng, f"{seed}-{number}", **fields) for number in range(count)]


def without(runs, *names):
    def strip(record):
        return {key: value for key, value in record.items() if key not in names}

    return [{**strip(run), "steps": [strip(step) for step in run["steps"]]} for run in runs]
