"""The default `risk`: PropUQ's product, taken over ancestors and not over paths.

So an ancestor counts once however many paths lead to it. It fades with distance, and a tool's
error stops counting once a later call has taken its place.
"""

import heapq
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import NamedTuple

_FULL_DEPTH = 4
"""Ancestors up to this many edges away count in full."""
_FADE = 0.6
_MAX_SOURCES, _NEGLIGIBLE = 24, 0.005
_CARRIED = -1

Sources = dict[int, float]
"""By an ancestor's position: its local risk, times the acceptances along the strongest path."""


class Inherited(NamedTuple):
    risk: float
    sources: Sources


class Inheritance:
    def __init__(self) -> None:
        self._sources: list[Sources] = []
        self._depths = {_CARRIED: -1}
        self._resolved: set[int] = set()

    def read(
        self, local: float, parents: Sequence[tuple[int, float]], depth: int, carried: float
    ) -> Inherited:
        """From each parent's position and acceptance. Changes nothing."""
        sources = {_CARRIED: carried} if carried else {}
        for parent, acceptance in parents:
            for source, risk in self._sources[parent].items():
                if risk * acceptance > sources.get(source, 0.0) and source not in self._resolved:
                    sources[source] = risk * acceptance
        right, kept = 1 - local, {}
        if len(sources) > _MAX_SOURCES:
            sources = dict(heapq.nlargest(_MAX_SOURCES, sources.items(), itemgetter(1)))
        for source, risk in sources.items():
            beyond = depth - self._depths[source] - _FULL_DEPTH
            faded = risk * _FADE**beyond if beyond > 0 else risk
            right *= 1 - faded
            if faded > _NEGLIGIBLE:
                kept[source] = risk
        if local > _NEGLIGIBLE:
            kept[len(self._sources)] = local
        return Inherited(1 - right, kept)

    def add(self, inherited: Inherited, depth: int, resolved: Iterable[int]) -> None:
        self._depths[len(self._sources)] = depth
        self._sources.append(inherited.sources)
        self._resolved.update(resolved)
