"""Log records with GenAI content or evaluations. Each travels on as a span under its own."""

import hashlib

from riskwake.formats.otlp.span import LOG_RECORD, Attributes, Span


def as_spans(
    ids: tuple[str, str],
    name: str,
    at_ns: int,
    attributes: Attributes,
    body: object,
    resource: Attributes,
) -> list[Span]:
    """None for an app's other logs. `ids` are those of the trace and span that it was made in."""
    name = name or str(attributes.get("event.name") or attributes.get("otel.event.name"))
    if not name.startswith("gen_ai."):
        return []
    fields = body if isinstance(body, dict) else {"gen_ai.event.content": body} if body else {}
    event = {**attributes, **fields}
    # A record has no id, and a resend must be known for one.
    own = hashlib.blake2b(ascii((ids, name, at_ns, event)).encode(), digest_size=8).hexdigest()
    marked = {LOG_RECORD: True}
    if not ids[0].strip("0"):  # it belongs to no run, and is only counted
        return [Span(2 * own, own, "", name, at_ns, at_ns, marked)]
    return [Span(ids[0], own, ids[1], name, at_ns, at_ns, marked, resource, events=[(name, event)])]
