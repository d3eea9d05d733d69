"""The one order in which a set of steps is scored, however they arrived."""

import heapq
from collections import defaultdict
from collections.abc import Mapping

from riskwake.risk.estimators import Parent
from riskwake.risk.features import Features


def sort_key(step: Features) -> tuple[int, str]:
    return step.order, step.id


def canonical_order(steps: Mapping[str, Features]) -> list[Features]:
    """Parents first, otherwise by order key. A cycle is cut at the lowest key that waits."""
    children: defaultdict[str, list[str]] = defaultdict(list)
    unplaced_parents: dict[str, int] = {}
    for step in steps.values():
        parents = {edge.parent for edge in step.edges if edge.parent in steps} - {step.id}
        unplaced_parents[step.id] = len(parents)
        for parent in parents:
            children[parent].append(step.id)

    by_key = sorted(map(sort_key, steps.values()))
    ready = [key for key in by_key if not unplaced_parents[key[1]]]
    stuck = (key for key in by_key if key[1] in unplaced_parents)
    placed = []
    while unplaced_parents:
        _, step_id = heapq.heappop(ready) if ready else next(stuck)
        del unplaced_parents[step_id]
        placed.append(steps[step_id])
        for child in children[step_id]:
            if child in unplaced_parents:
                unplaced_parents[child] -= 1
                if not unplaced_parents[child]:
                    heapq.heappush(ready, sort_key(steps[child]))
    return placed


def parents_of(step: Features, positions: Mapping[str, int]) -> list[Parent]:
    """Those that have been placed. Of two edges to one parent, the first stands."""
    acceptance = {
        positions[edge.parent]: edge.acceptance
        for edge in reversed(step.edges)
        if edge.parent in positions
    }
    return [Parent(position, acceptance[position]) for position in sorted(acceptance)]
