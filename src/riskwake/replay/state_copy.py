"""A copy of a state, at a cost that does not grow with it."""

from collections.abc import Container
from typing import Any

from riskwake.replay.copies import Copy
from riskwake.replay.mutation import MutationCheck
from riskwake.util.sizes import approximate_size

MAX_COPIED_BYTES = 4 * 2**20


class StateCopy(Copy[Any]):
    """Of a dict, or a list of (key, value) writes. Anything else counts as a single field.

    A field that is too large to copy is shared, and watched for changes made in place.
    """

    __slots__ = ("_kind", "_shared")

    def __init__(self, state: Any, shareable: Container[Any] | None = None) -> None:
        """`shareable` names the only fields that may be shared."""
        is_writes = type(state) is list and all(type(w) is tuple and len(w) == 2 for w in state)
        self._kind = list if is_writes else dict if type(state) is dict else None
        fields = list(state if is_writes else state.items() if self._kind else [(None, state)])
        self._shared: dict[int, tuple[Any, MutationCheck]] = {}
        for place, (key, value) in enumerate(fields):
            may_share = shareable is None or key in shareable
            if may_share and approximate_size(value) > MAX_COPIED_BYTES:
                self._shared[place], fields[place] = (value, MutationCheck(value)), (key, None)
        super().__init__(fields)

    @property
    def faithful(self) -> bool:
        return super().faithful and self.intact

    @property
    def intact(self) -> bool:
        return not any(check.changed() for _, check in self._shared.values())

    def restore(self) -> Any:
        fields = super().restore()
        for place, (value, _) in self._shared.items():
            fields[place] = fields[place][0], value
        return self._kind(fields) if self._kind else fields[0][1]
