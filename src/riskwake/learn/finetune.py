"""Fine-tunes a transformers step scorer, by cross-entropy over each run's steps. Needs torch."""

import math
import random
from collections.abc import Sequence

from riskwake.learn.calibrate import Case
from riskwake.learn.fitting import FitLog
from riskwake.learn.splits import shuffled
from riskwake.locate.finetuned import FineTuned
from riskwake.risk.arrays import Tensors

MAX_EPOCHS, PATIENCE = 20, 2
_VALIDATION_SHARE = 0.15
_RUNS_PER_UPDATE = 4
_MAX_STEPS = 16
_LAYER_RATE, _HEAD_RATE = 1e-4, 5e-3


def fine_tune(base_model: str, cases: Sequence[Case], seed: int, log: FitLog) -> Tensors:
    """Returns the tuned weights of the epoch that did best on tasks held out."""
    scorer = FineTuned(base_model)
    import torch

    tasks = shuffled((case.task for case in cases), seed, "fine-tuning")
    held_out = set(tasks[: math.ceil(len(tasks) * _VALIDATION_SHARE)])
    training = [case for case in cases if case.task not in held_out]
    validation = [case for case in cases if case.task in held_out]
    *layers, head = scorer.tuned.values()
    optimiser = torch.optim.AdamW(
        [{"params": layers, "lr": _LAYER_RATE}, {"params": [head], "lr": _HEAD_RATE}]
    )

    def loss(case: Case, rng: random.Random) -> torch.Tensor:
        # A long run is cut to a sample of its steps, which bounds memory.
        others = [index for index in range(len(case.trace.steps)) if index != case.decisive]
        indices = [case.decisive, *rng.sample(others, min(len(others), _MAX_STEPS - 1))]
        return -torch.log_softmax(scorer.logits(case.trace, indices), 0)[0]

    rng, best, kept, waited = random.Random(seed), math.inf, scorer.tensors(), 0
    for epoch in range(1, MAX_EPOCHS + 1):
        order = rng.sample(training, len(training))
        for count, case in enumerate(log.progress(order, f"Fine-tuning, epoch {epoch}"), 1):
            torch.autograd.backward(loss(case, rng))
            if count % _RUNS_PER_UPDATE == 0 or count == len(order):
                torch.nn.utils.clip_grad_norm_(scorer.tuned.values(), 1.0)
                optimiser.step()
                optimiser.zero_grad()
        with torch.no_grad():
            total = sum(float(loss(case, random.Random(0))) for case in validation)
        if total < best * 0.99:
            best, kept, waited = total, scorer.tensors(), 0
        elif (waited := waited + 1) >= PATIENCE:
            break
    return kept
