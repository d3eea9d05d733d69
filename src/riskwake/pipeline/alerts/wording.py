"""An alert in words, for people."""

from typing import Any

from riskwake.pipeline.alerts.alert import Alert

_SOURCES = {
    "check": "Its check failed it.",
    "exception": "It ended in an error.",
    "feedback": "Feedback says so.",
    "review": "That is a reviewing model's estimate.",
    "alarm": "The alarm stopped it.",
}
# Names come from spans, and a chat service would read these signs as a mention or a link.
_HARMLESS = str.maketrans("<>@[]\r\n", "‹›＠()  ")  # noqa: RUF001
_MAX_NAME, _MAX_MESSAGE = 80, 500  # PagerDuty takes 1,024 characters in all


def describe(alert: Alert) -> tuple[str, str]:
    """A title, and a body that ends in the link."""
    data = alert.data
    if alert.type == "alerts.held":
        title = "Too many alerts to send one by one"
        counts = (
            f"{count:,} {kind} in {app}"
            for app, by_type in data["held"].items()
            for kind, count in by_type.items()
        )
        body = _plain(f"Held back: {', '.join(counts)}.", _MAX_MESSAGE)
    else:
        happened, body = _about_run(alert.type, data)
        title = f"{_plain(data['app'])}: run {_plain(data['run_id'])} {happened}"
    return title, "\n".join(filter(None, (body, data.get("url"))))


def _about_run(kind: str, data: dict[str, Any]) -> tuple[str, str]:
    if kind == "run.attention":
        return "needs attention", _plain(data["message"], _MAX_MESSAGE)
    if kind == "run.alarm":
        where = f"step {data['step']} ({_plain(data['agent'])})"
        if data.get("unusual"):
            return "is unusual", f"From {where} it is unlike most runs. It may still pass."
        return "raised the alarm", f"Its risk reached {data['risk']:.2f} at {where}."
    said = _SOURCES.get(data["source"], "It did not succeed.")
    top = (data["suspects"] or {}).get("top")
    return "failed", said if top is None else f"{said} The likeliest cause is step {top}."


def _plain(text: str, length: int = _MAX_NAME) -> str:
    return text[:length].translate(_HARMLESS)
