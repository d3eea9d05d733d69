"""Edges to recorded steps."""

from riskwake.model.step import Edge

_BLANK = Edge.model_construct(parent="")


def edge_to(step_id: str, evidence: str) -> Edge:
    """The id was validated with its step, and doing so again costs several times as much."""
    return _BLANK.replace(parent=step_id, evidence=evidence)
