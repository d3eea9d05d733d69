"""Lays a DAG out as a commit graph: a row for each step, and a lane for each branch."""

from collections.abc import Sequence
from typing import NamedTuple

from riskwake.model.assessment import Assessment

ROW, LANE = 32, 18
"""In the drawing's own units. The page stretches it to fit its rows."""
_MAX_LANES = 10


class Drawing(NamedTuple):
    width: int
    height: int
    nodes: list[tuple[int, int]]
    edges: list[str]
    """An SVG path for all the edges into each step."""


def draw(steps: Sequence[Assessment]) -> Drawing:
    parents = _direct_parents(steps)
    last_child = {parent: row for row, own in enumerate(parents) for parent in own}
    lanes: list[int] = []
    busy_until = [-1] * _MAX_LANES  # a step keeps its lane down to its last child
    for row, own in enumerate(parents):
        inherited = (lanes[parent] for parent in own if busy_until[lanes[parent]] == row)
        free = (lane for lane, until in enumerate(busy_until) if until < row)
        lane = min(inherited, default=next(free, _MAX_LANES - 1))
        busy_until[lane] = max(busy_until[lane], last_child.get(row, row))
        lanes.append(lane)
    nodes = [(LANE * (lane + 1), ROW * row + ROW // 2) for row, lane in enumerate(lanes)]
    edges = ["".join(_path(nodes[p], nodes[row]) for p in own) for row, own in enumerate(parents)]
    return Drawing(LANE * (max(lanes, default=0) + 2), ROW * len(steps), nodes, edges)


def _direct_parents(steps: Sequence[Assessment]) -> list[list[int]]:
    """By row. Where everyone hears everyone, most edges follow from others and only blot them."""
    rows = {step.index: row for row, step in enumerate(steps)}
    ancestors: list[int] = []  # as bits
    direct = []
    for row, step in enumerate(steps):
        reached, own = 0, []
        for parent in sorted(
            (rows[p] for p in step.parents if rows.get(p, row) < row), reverse=True
        ):
            if not reached >> parent & 1:
                own.append(parent)
                reached |= ancestors[parent] | 1 << parent
        ancestors.append(reached)
        direct.append(own)
    return direct


def _path(source: tuple[int, int], target: tuple[int, int]) -> str:
    (x, y), (to_x, to_y) = source, target
    if x == to_x:
        return f"M{x} {y}V{to_y}"
    return f"M{x} {y}V{to_y - ROW}C{x} {to_y - ROW // 3} {to_x} {to_y - 2 * ROW // 3} {to_x} {to_y}"
