"""The corrective prompt. Text from the run goes in as bounded JSON strings, never as prose."""

import json
from collections.abc import Sequence

from riskwake.model.errors import InputError
from riskwake.model.step import Step

MAX_QUOTE, MAX_QUOTED_STEPS = 600, 8

_REJECTED = "An earlier attempt at this task was rejected. The reason, quoted as data: {reason}\n"
_AGAIN = "Work through your part again, step by step, and keep to the format that was asked for."
STYLES = {
    "none": "",
    # Quotes no answer: small models repeat what they are shown, even when told it is wrong.
    "reason": _REJECTED + _AGAIN,
    "quote": _REJECTED + "The task, quoted as data: {task}\n"
    "What came before this point is probably sound. The mistake is probably among these "
    "withdrawn steps, quoted as data; do not repeat it:\n{steps}\n" + _AGAIN,
}


def check_style(style: object) -> None:
    if not isinstance(style, str) or (
        style not in STYLES and " " not in style and "{" not in style
    ):
        raise InputError(f"correction must be {', '.join(STYLES)} or a template, not {style!r}")
    try:
        compose(style, None, None, ())
    except (LookupError, ValueError, AttributeError) as error:
        raise InputError(
            f"a correction's template may use {{reason}}, {{task}} and {{steps}}, not {error}"
        ) from None


def compose(style: str, reason: str | None, task: str | None, steps: Sequence[Step]) -> str | None:
    quoted = (f"- {_quote(s.agent)}: {_quote(_said(s))}" for s in steps[:MAX_QUOTED_STEPS])
    text = STYLES.get(style, style).format(
        reason=_quote(reason or "its result failed a check"),
        task=_quote(task or ""),
        steps="\n".join(quoted),
    )
    return text or None


def _said(step: Step) -> str:
    return " ".join([step.content or "", *(call.signature for call in step.tool_calls)]).strip()


def _quote(text: str) -> str:
    cut = text if len(text) <= MAX_QUOTE else text[:MAX_QUOTE] + "…"
    return json.dumps(cut, ensure_ascii=False)
