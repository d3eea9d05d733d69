"""Texts, calls, times and numbers as the pages show them."""

import json
from datetime import UTC, datetime

from riskwake.formats.dialects.values import parsed
from riskwake.model.step import Step

_PREVIEW_CHARACTERS = 200


def readable(text: str) -> str:
    """JSON is laid out, and an object that only wraps a text is unwrapped."""
    value = parsed(text) if text[:1] in ("{", "[") else None
    if isinstance(value, dict) and len(value) == 1:
        match next(iter(value.items())):
            case name, str(only) | [str(only)]:
                return f"{name}: {only}"
    return text.strip() if value is None else pretty(value)


def pretty(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def preview(step: Step) -> str:
    """A step in one line. A tool's begins with its arguments, which tell its calls apart."""
    asked = step.answers and step.answers.arguments
    given = f"({_arguments(asked)[: _PREVIEW_CHARACTERS // 2]}) →" if asked else ""
    calls = [f"→ {call.name}({_arguments(call.arguments)})" for call in step.tool_calls[:5]]
    text = " ".join([given, (step.content or "")[:_PREVIEW_CHARACTERS], *calls])
    return " ".join(text[:_PREVIEW_CHARACTERS].split())


def _arguments(arguments: object) -> str:
    listed = arguments.values() if isinstance(arguments, dict) else [arguments or ""]
    return ", ".join(str(value)[:40] for value in listed)


def moment(nanoseconds: int | None) -> str:
    return datetime.fromtimestamp((nanoseconds or 0) / 1e9, UTC).isoformat(timespec="seconds")


def duration(started_ns: int | None, ended_ns: int | None) -> str:
    if not started_ns or not ended_ns or ended_ns <= started_ns:
        return ""
    return lasting((ended_ns - started_ns) / 1e9)


def lasting(seconds: float) -> str:
    if seconds < 1:
        return f"{max(1, seconds * 1000):.0f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def exact(number: float) -> str:
    """With two decimals, or more where two would round it."""
    return f"{number:.2f}" if round(number, 2) == number else f"{number:g}"
