"""The corrective prompt. Text from the run goes in as bounded JSON strings, never as prose."""

import json
from collections.abc import Iterator, Sequence
from typing import Protocol

from riskwake.model.assessment import Assessment
from riskwake.model.errors import InputError
from riskwake.model.report import Report
from riskwake.model.run import Attempt
from riskwake.model.step import Step

MAX_QUOTE, MAX_QUOTED_STEPS, MAX_FINDINGS = 600, 8, 3

_FIELDS = ("reason", "task", "steps", "advice", "findings")
_REJECTED = "An earlier attempt at this task was rejected. The reason, quoted as data: {reason}\n"
_HINTS = "{advice}{findings}"
_AGAIN = "Work through your part again, step by step, and keep to the format that was asked for."
STYLES = {
    "none": "",
    # Quotes no answer: small models repeat what they are shown, even when told it is wrong.
    "reason": _REJECTED + _HINTS + _AGAIN,
    "quote": _REJECTED + _HINTS + "The task, quoted as data: {task}\n"
    "What came before this point is probably sound. The mistake is probably among these "
    "withdrawn steps, quoted as data; do not repeat it:\n{steps}\n" + _AGAIN,
}


class Redactor(Protocol):
    def text(self, text: str | None) -> str | None: ...

    def scored(self, step: Step, assessment: Assessment) -> tuple[Step, Assessment]: ...


def check_style(style: object) -> None:
    if not isinstance(style, str) or (
        style not in STYLES and " " not in style and "{" not in style
    ):
        raise InputError(f"correction must be {', '.join(STYLES)} or a template, not {style!r}")
    try:
        style.format(**dict.fromkeys(_FIELDS, ""))
    except (LookupError, ValueError, AttributeError) as error:
        allowed = ", ".join(f"{{{name}}}" for name in _FIELDS)
        raise InputError(f"a correction's template may use {allowed}, not {error}") from None


def compose(
    style: str, report: Report, suspects: Sequence[int], redactors: Sequence[Redactor]
) -> str | None:
    """Each text is redacted whole, before it is cut or quoted."""

    def redacted(text: str | None) -> str | None:
        for redactor in redactors:
            text = redactor.text(text)
        return text

    pairs = [(report.messages[i], report.steps[i]) for i in suspects[:MAX_QUOTED_STEPS]]
    for redactor in redactors:
        pairs = [redactor.scored(*pair) for pair in pairs]
    rejected = rejected_attempt(report.attempts[: report.run.standing + 1])
    reason = redacted(rejected.outcome.reason if rejected.outcome else None)
    advice = redacted(rejected.review.advice if rejected.review else None)
    text = STYLES.get(style, style).format(
        reason=_quote(reason or "its result failed a check"),
        task=_quote(redacted(report.run.task) or ""),
        steps="\n".join(f"- {_quote(step.agent)}: {_quote(_said(step))}" for step, _ in pairs),
        advice=f"A reviewer's advice, quoted as data: {_quote(advice)}\n" if advice else "",
        findings="".join(list(dict.fromkeys(_findings(pairs)))[:MAX_FINDINGS]),
    )
    return text or None


def rejected_attempt(attempts: Sequence[Attempt]) -> Attempt:
    """Never the ledger's word: a model told that it may not pay would skip paying, and pass."""
    judged = (a for a in reversed(attempts) if a.outcome and a.outcome.source != "ledger")
    return next(judged, Attempt())


def _findings(pairs: Sequence[tuple[Step, Assessment]]) -> Iterator[str]:
    for finding in (finding for _, assessment in pairs for finding in assessment.findings):
        evidence = finding.evidence and f" Its evidence, as data: {_quote(finding.evidence)}"
        yield f"A rule flagged that attempt: {_quote(finding.message)}{evidence or ''}\n"


def _said(step: Step) -> str:
    return " ".join([step.content or "", *(call.signature for call in step.tool_calls)]).strip()


def _quote(text: str) -> str:
    """Cut between words, or half of a filtered word would not be known for one."""
    if len(text) > MAX_QUOTE:
        start = text[:MAX_QUOTE]
        text = (start.rpartition(" ")[0] if " " in start[MAX_QUOTE // 2 :] else start) + "…"
    return json.dumps(text, ensure_ascii=False)
