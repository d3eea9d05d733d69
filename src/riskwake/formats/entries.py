"""Records as people and their tools write them, which is looser than the model's own."""

import json
import math
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, field_validator, model_validator

from riskwake.formats.dialects import values
from riskwake.model.base import Record, Text

# Each type of part, with the key of its payload. Unlike the reader of messages, this list never
# grows: a run file must read the same in every release.
_PARTS = {
    **dict.fromkeys(("text", "input_text", "output_text"), "text"),
    **{kind: kind for kind in ("refusal", "image_url", "input_audio", "file")},
}


class Entry(Record):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _blank_is_absent(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        return {k: v for k, v in fields.items() if k == "content" or v not in (None, "")}

    @field_validator("*", mode="before")
    @classmethod
    def _finite(cls, value: Any) -> Any:
        if isinstance(value, float) and not math.isfinite(value):
            raise ValueError("is not a finite number; write null for a missing value")
        return value


def whole(value: Any) -> Any:
    """pandas turns a column of integers into floats as soon as one is missing."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def as_text(content: Any) -> str | None:
    """A message's parts as their text, and other structures as JSON."""
    if content is None or isinstance(content, str):
        return content
    if _is_parts(content):
        return "\n".join(map(_part, content))
    return json.dumps(content, ensure_ascii=False)


def _is_parts(content: Any) -> bool:
    """A tool's result may well be a list of objects with a `type`, too."""
    return (
        isinstance(content, list)
        and all(isinstance(part, dict) and isinstance(part.get("type"), str) for part in content)
        and any(_PARTS.get(part["type"]) in part for part in content)
    )


def _part(part: dict[str, Any]) -> str:
    key = _PARTS.get(part["type"])
    return (as_text(part.get(key)) or "") if key in ("text", "refusal") else f"[{part['type']}]"


WHOLE = BeforeValidator(whole)
LooseText = Annotated[Text | None, BeforeValidator(as_text)]
ErrorType = Annotated[Text | None, BeforeValidator(values.error_type), WHOLE]
"""A flag, however it is spelled, or the error's type."""
