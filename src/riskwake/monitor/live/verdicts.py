"""What a check's answer means, in the shapes that evaluators give."""

import numbers
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from riskwake.model.run import Outcome
from riskwake.util.faults import warn_once
from riskwake.util.plain import as_text

MAX_REASON = 2000
_FLAGS = "passed pass passing success ok correct is_correct valid is_valid validation_passed"
_GRADES = "verdict label grade score value result"
_REASONS = "reason reasoning comment explanation feedback rationale"
_WORDS = dict.fromkeys(("pass", "passed", "correct", "yes", "y", "true", "ok", "success"), True)
_WORDS |= dict.fromkeys(("fail", "failed", "incorrect", "no", "n", "false", "wrong"), False)
# Libraries disagree on whether "hallucination: true" is good news.
_NAMES_A_FAULT = re.compile(r"hallucinat|toxic|harm|bias|unsafe|violat|leak|inject", re.IGNORECASE)


class Verdict(NamedTuple):
    success: bool
    reason: str | None = None
    score: float | None = None


def outcome_of(answer: Any) -> Outcome | None:
    if (verdict := read_verdict(answer)) is None:
        warn_once(
            f"a check returned a {type(answer).__name__} that could mean a pass or a failure, so "
            "the outcome is unknown. Return True, False or riskwake.Failed(reason)"
        )
        return None
    reason = verdict.reason and as_text(verdict.reason, MAX_REASON)
    return Outcome(success=verdict.success, source="check", reason=reason, score=verdict.score)


def read_verdict(answer: Any) -> Verdict | None:
    """None if it could mean either."""
    if isinstance(answer, re.Match):
        return Verdict(True)
    if isinstance(answer, bool | np.bool_ | numbers.Real):
        return None if (success := _meaning(answer)) is None else Verdict(success)
    if isinstance(answer, str | list | tuple | set | dict) and not answer:
        return Verdict(False)  # as `re.findall` gives when nothing matches
    if isinstance(results := _field(answer, "results") or answer, list):
        verdicts = [None if isinstance(each, list) else read_verdict(each) for each in results]
        failure = next((each for each in verdicts if each and not each.success), None)
        return failure or (Verdict(True) if all(verdicts) else None)
    return _of_record(answer)


def _of_record(answer: Any) -> Verdict | None:
    said = {_meaning(flag) for flag in _fields(answer, _FLAGS)}
    if not said:
        name = _field(answer, "key") or _field(answer, "name")
        if _field(answer, "direction") == "minimize" or _NAMES_A_FAULT.search(str(name)):
            return None
        said = {_meaning(grade) for grade in _fields(answer, _GRADES)} - {None}
    if not said and _says_it_itself(answer):
        return Verdict(bool(answer))
    if len(said) != 1 or (success := said.pop()) is None:
        return None
    reason = next((text for text in _fields(answer, _REASONS) if isinstance(text, str)), None)
    score = _field(answer, "score")
    is_number = isinstance(score, int | float) and not isinstance(score, bool)
    return Verdict(success, reason, float(score) if is_number and np.isfinite(score) else None)


def _meaning(value: Any) -> bool | None:
    if isinstance(value, str):
        return _WORDS.get(value.strip().lower())
    is_number = isinstance(value, bool | np.bool_ | numbers.Real)
    return bool(value) if is_number and value in (0, 1) else None


def _says_it_itself(answer: Any) -> bool:
    return hasattr(type(answer), "__bool__")


def _fields(answer: Any, names: str) -> list[Any]:
    found = (_field(answer, name) for name in names.split())
    return [value for value in found if value is not None and not callable(value)]


def _field(answer: Any, name: str) -> Any:
    return answer.get(name) if isinstance(answer, Mapping) else getattr(answer, name, None)
