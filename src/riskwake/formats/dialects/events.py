"""GenAI events, which a span holds or which come as logs: messages, and evaluations."""

import re
from typing import Any

from riskwake.formats.dialects import chat, values
from riskwake.formats.dialects.values import first, items, mapping
from riskwake.formats.otlp.span import Attributes, Span
from riskwake.model.feedback import feedback_outcome
from riskwake.model.run import Outcome

INPUT, OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"
EVALUATION = "gen_ai.evaluation.result"
_PASSED = {"pass", "passed", "correct", "relevant", "success", "good", "positive", "thumbs_up"}
_FAILED = {"fail", "failed", "incorrect", "not_relevant", "irrelevant", "failure", "bad"}
_FAILED |= {"negative", "thumbs_down"}
_LOWER_IS_BETTER = re.compile(r"toxic|hallucin|bias|harm|unsafe|error|fail|risk|leak|pii", re.I)


def with_events(span: Span) -> Attributes:
    """Its attributes, and its events under the names that the conventions have since 1.37."""
    merged: dict[str, Any] = {}
    listed = map(mapping, items(values.parsed(span.attributes.get("events"))))  # as Pydantic AI did
    for name, event in (*span.events, *((str(each.get("event.name")), each) for each in listed)):
        if name == "gen_ai.choice":
            if not values.count(event.get("index")):
                merged.setdefault(OUTPUT, []).append(_message(event, "message", "assistant"))
        elif name.startswith("gen_ai.") and name.endswith(".message"):
            merged.setdefault(INPUT, []).append(_message(event, "content", name[7:-8]))
        elif name.startswith("gen_ai.") and name != EVALUATION:
            lists = {
                key: items(values.payload(event[key])) for key in event.keys() & {INPUT, OUTPUT}
            }
            merged |= {**event, **{key: [*merged.get(key, ()), *new] for key, new in lists.items()}}
    return {**merged, **span.attributes}


def is_verdict(name: str, event: Attributes) -> bool:
    """Our own reviewer's comes as a review, too."""
    return name == EVALUATION and event.get("gen_ai.evaluation.name") != "riskwake.failure"


def outcome_of(evaluation: Attributes) -> Outcome | None:
    """None unless it is plain which way the verdict goes."""
    name = values.name(evaluation.get("gen_ai.evaluation.name")) or "evaluation"
    label = values.name(evaluation.get("gen_ai.evaluation.score.label")) or ""
    word = re.sub(r"[ -]", "_", label.lower())
    score = values.number(evaluation.get("gen_ai.evaluation.score.value"))
    passed = word in _PASSED if word in _PASSED | _FAILED else None
    if passed is None:
        verdict = {"true": 1, "yes": 1, "false": 0, "no": 0}.get(word, score)
        if verdict is None or not 0 <= verdict <= 1 or _LOWER_IS_BETTER.search(name):
            return None
        passed = feedback_outcome(None, verdict, None).success
    why = values.text(evaluation.get("gen_ai.evaluation.explanation")) or label or f"{score:g}"
    return Outcome(success=passed, source="check", reason=f"{name}: {why}"[:2000], score=score)


def _message(event: Attributes, key: str, role: str) -> dict[str, Any]:
    """The event's fields are the message's, unless one of them holds all of it as JSON."""
    fields = {**mapping(values.parsed(event.get("gen_ai.event.content"))), **event}
    held = first(fields, key, "content")
    inner = mapping(values.parsed(held))
    is_whole = "role" in inner or (key == "message" and isinstance(held, dict))
    if is_whole and (
        held is inner or not inner.keys().isdisjoint(("content", "parts", "tool_calls"))
    ):
        return {"role": role, "finish_reason": fields.get("finish_reason"), **inner}
    fields.pop("message", None)
    return {"role": role, **fields, "content": chat.decoded(held)}
