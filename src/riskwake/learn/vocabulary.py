"""Chooses the terms worth a weight, and lays sparse vectors out as a matrix."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from riskwake.risk.arrays import Floats, Ints
from riskwake.risk.text import Hashes
from riskwake.risk.wording import Vocabulary

MIN_TASKS = 3  # a rarer term could only name a task, or a person
MAX_TERMS = 20_000


def vocabulary_of(messages: Iterable[tuple[str, Hashes]]) -> Vocabulary:
    """From each message's task and terms. Its weights are zero."""
    by_task: defaultdict[str, list[Hashes]] = defaultdict(list)
    for task, said in messages:
        by_task[task].append(said)
    once_a_task = [np.unique(np.concatenate(said)) for said in by_task.values()]
    terms, tasks = np.unique(
        np.concatenate([np.zeros(0, np.uint32), *once_a_task]), return_counts=True
    )
    commonest = np.argsort(-tasks, kind="stable")[:MAX_TERMS]
    kept = np.sort(commonest[tasks[commonest] >= MIN_TASKS])
    rarity = 1 + np.log((1 + len(by_task)) / (1 + tasks[kept]))
    return Vocabulary(terms[kept], rarity, np.zeros(len(kept)))


def matrix_of(vectors: Sequence[tuple[Ints, Floats]], vocabulary: Vocabulary) -> Any:
    columns, values = zip(*vectors, strict=True)
    starts = np.cumsum([0, *map(len, columns)])
    return sparse.csr_matrix(
        (np.concatenate(values), np.concatenate(columns), starts),
        shape=(len(vectors), len(vocabulary.terms)),
    )
