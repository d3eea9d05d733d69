"""The step scorer for an app with few labels or none. Its weights were fitted on public corpora."""

from collections.abc import Sequence

import numpy as np

from riskwake.locate.first_error import first_error
from riskwake.locate.methods import shares, softmax
from riskwake.locate.scoring import Trace
from riskwake.risk import coefficients
from riskwake.risk.arrays import Floats
from riskwake.risk.findings.tools import writes
from riskwake.risk.signals import uncertainty

_USUAL_SIGNAL = 0.15
_BY_AGENT = 3.0
"""A user or a tool is seldom suspected, since a rollback can only redo what agents said."""
_EVEN_SHARE = 0.4
"""Spread over all agent steps, since an app's errors need not be like those of the corpora."""


def default_features(trace: Trace) -> dict[str, Floats]:
    """They tell the agents' steps from each other."""
    failed_results = (a for a in trace.assessments if a.kind == "tool" and a.signal == "error")
    failed_calls = {parent for result in failed_results for parent in result.parents}
    is_agent, *of_agents = np.array(
        [
            (
                step.kind == "agent",
                bool(step.tool_calls),
                any(map(writes, step.tool_calls)),
                step.error is not None or scores.index in failed_calls,
                bool(scores.findings),
                len(step.content or ""),
                "```" in (step.content or ""),
            )
            for step, scores in zip(trace.steps, trace.assessments, strict=True)
        ],
        np.float64,
    ).T
    calls, write, fails, found, size, code = is_agent * np.array(of_agents)
    return {
        "lateness": np.log1p(np.cumsum(is_agent)),
        "opens": _first(is_agent),
        "length": np.log1p(size / 100),
        "has_code": code,
        "calls": calls,
        "writes": write,
        "first_write": _first(write),
        "first_successful_write": _first(write * (1 - fails)),
        "fails": fails,
        "has_finding": found,
        "first_finding": _first(found),
    }


def _first(flags: Floats) -> Floats:
    return np.asarray(flags * (np.cumsum(flags) == 1))


def default_scores(trace: Trace) -> Floats:
    """Where most agent steps reveal their uncertainty, that says more than how they look."""
    local = np.array([scores.local for scores in trace.assessments])
    signalled = np.array(
        [
            scores.signal == "fitted" or uncertainty(step.signals, None) is not None
            for step, scores in zip(trace.steps, trace.assessments, strict=True)
        ]
    )
    replies = sum(step.kind == "agent" and step.error is None for step in trace.steps)
    if 2 * signalled.sum() > replies:
        return first_error(trace.assessments)
    features = default_features(trace)
    is_agent = np.array([step.kind == "agent" for step in trace.steps], np.float64)
    logits = sum(weight * features[name] for name, weight in coefficients.STEP_SCORER.items())
    scores = softmax(logits + _BY_AGENT * is_agent + signalled * np.log(local / _USUAL_SIGNAL))
    return (1 - _EVEN_SHARE) * scores + _EVEN_SHARE * shares(is_agent)


class DefaultScorer:
    name = "default"

    def score(self, trace: Trace, indices: Sequence[int]) -> list[float]:
        return list(default_scores(trace)[list(indices)])
