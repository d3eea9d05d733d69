"""The tokens that calls of a model took, kept apart by model so that they can be priced."""

from collections.abc import Iterable

from riskwake.model.base import Record, Text
from riskwake.model.review import Review
from riskwake.model.step import Count, Step


class Usage(Record):
    model: Text | None = None
    calls: Count = 1
    input_tokens: Count = 0
    output_tokens: Count = 0

    @property
    def tokens_used(self) -> int:
        return self.input_tokens + self.output_tokens


def by_model(spent: Iterable[Step | Review | Usage]) -> tuple[Usage, ...]:
    """Sums them. What took no tokens is left out."""
    sums: dict[str | None, tuple[int, int, int]] = {}
    for each in spent:
        if each.tokens_used:
            calls, given, made = sums.get(each.model, (0, 0, 0))
            sums[each.model] = (
                calls + (each.calls if isinstance(each, Usage) else 1),
                given + (each.input_tokens or 0),
                made + (each.output_tokens or 0),
            )
    # Not validated, since a sum of senders' counts may pass the limit on one.
    return tuple(
        Usage.model_construct(model=model, calls=calls, input_tokens=given, output_tokens=made)
        for model, (calls, given, made) in sums.items()
    )
