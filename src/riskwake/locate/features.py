"""Describes the steps of a failed run with hindsight: what the light scorer reads."""

from collections import Counter

import numpy as np

from riskwake.locate.default_scorer import default_scores
from riskwake.locate.first_error import first_error
from riskwake.locate.scoring import Trace
from riskwake.risk.arrays import Floats, Ints, logit
from riskwake.risk.text import Hashes, words_by_text

_OPENING_CHARACTERS = 120


def position_features(length: int) -> dict[str, Floats]:
    index = np.arange(float(length))
    share = (index + 0.5) / length
    return {
        "position": share,
        "position_squared": (share - 0.5) ** 2,
        "steps_before": np.log1p(index),
        "steps_before_squared": np.log1p(index) ** 2,
        "steps_after": np.log1p(index[::-1]),
        "is_first": 1.0 * (index == 0),
        "is_last": 1.0 * (index == length - 1),
    }


def locate_features(trace: Trace) -> dict[str, Floats]:
    return position_features(len(trace.steps)) | _structure(trace) | _risks(trace)


def openings(trace: Trace) -> tuple[Ints, Hashes]:
    """Who spoke, what it called and how its message opens: a step's index, and a word's hash."""
    return words_by_text(
        [
            f"by_{step.agent} {' '.join(call.name for call in step.tool_calls)} "
            f"{(step.content or '')[:_OPENING_CHARACTERS]}"
            for step in trace.steps
        ]
    )


def _before(values: Floats) -> Floats:
    return np.concatenate(([0.0], values[:-1]))


def _after(values: Floats) -> Floats:
    return np.concatenate((values[1:], [0.0]))


def _structure(trace: Trace) -> dict[str, Floats]:
    turns: Counter[str] = Counter()
    rows = []
    for step, scores in zip(trace.steps, trace.assessments, strict=True):
        turns[step.agent] += 1
        text = step.content or ""
        rows.append(
            (
                turns[step.agent],
                step.kind == "agent",
                step.kind == "tool",
                len(text),
                "```" in text,
                len(step.tool_calls),
                scores.signal == "error" or step.error is not None,
                len(scores.parents),
            )
        )
    turn, is_agent, is_tool, size, code, calls, error, parents = np.array(rows, np.float64).T
    own_turns = np.array([turns[step.agent] for step in trace.steps], np.float64)
    speaker = np.unique([step.agent for step in trace.steps], return_inverse=True)[1]
    length = np.log1p(size / 20)
    return {
        "is_agent": is_agent,
        "is_tool": is_tool,
        "own_turn": np.log(turn),
        "own_first_turn": is_agent * (turn == 1),
        "own_last_turn": is_agent * (turn == own_turns),
        "speaks_often": own_turns / len(rows),
        "speaks_again": 1.0 * (np.diff(speaker, prepend=-1) == 0),
        "speaks_next": 1.0 * (np.diff(speaker, append=-1) == 0),
        "length": is_agent * length,
        "length_for_speaker": length - np.bincount(speaker, length)[speaker] / own_turns,
        "length_before": _before(length),
        "length_after": _after(length),
        "has_code": code,
        "calls": np.log1p(calls),
        "parents": np.log1p(parents),
        "tool_before": _before(is_tool),
        "tool_after": _after(is_tool),
        "error": error,
        "error_before": _before(error),
        "error_after": _after(error),
        "errors_so_far": np.log1p(np.cumsum(error)),
    }


def _risks(trace: Trace) -> dict[str, Floats]:
    local, risk, propuq, ieprop, rupa, repeats, branches = np.array(
        [
            (
                step.local,
                step.risk,
                step.propuq,
                step.ieprop or 0.0,
                step.rupa or 0.0,
                "repetition" in step.relations,
                "parallel" in step.relations,
            )
            for step in trace.assessments
        ]
    ).T
    return {
        "default": np.log(default_scores(trace) + 1e-6),
        "first_error": np.log(first_error(trace.assessments) + 1e-6),
        "local": logit(local),
        "local_after": _after(local),
        "risk": risk,
        "risk_rise": risk - _before(risk),
        "inherited": 1 - (1 - propuq) / (1 - local),
        "ieprop": ieprop,
        "rupa": np.log1p(rupa),
        "repeats": repeats,
        "repeats_after": _after(repeats),
        "branches": branches,
        "branches_after": _after(branches),
    }
