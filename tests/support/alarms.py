"""A profile fitted on conversations in which one very unsure step means failure."""

import json
import random
import tempfile
from functools import cache
from pathlib import Path

import pytest

from riskwake.cli import main


def alarming():
    return Path(_fitted().name, "profile")


@cache
def _fitted():
    rng, folder = random.Random(0), tempfile.TemporaryDirectory()

    def recorded(number):
        length = rng.randint(3, 8)
        unsure = rng.randrange(length) if number % 2 else None
        steps = [{"agent": "user", "kind": "user", "content": "text"}] * rng.randrange(2)
        for turn in range(length):
            logprob = -3 - 2 * rng.random() if turn == unsure else -rng.random() / 10
            steps.append({"agent": rng.choice("abc"), "content": "text"})
            steps[-1] |= {"tokens": ["text"], "token_logprobs": [logprob]}
        return json.dumps({"run_id": str(number), "success": unsure is None, "steps": steps})

    runs = Path(folder.name, "runs.jsonl")
    runs.write_text("\n".join(map(recorded, range(300))))
    with pytest.raises(SystemExit, match="0"):
        main(["fit", str(runs), "--out", str(runs.with_name("profile")), "--trees", "20"])
    return folder
