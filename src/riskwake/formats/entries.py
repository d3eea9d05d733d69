"""Records as people and their tools write them, which is looser than the model's own."""

import json
import math
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, field_validator, model_validator

from riskwake.formats.dialects import parts, values
from riskwake.model.base import Record, Text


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
    if parts.are_parts(content) and all("type" in part for part in content):
        return parts.result_text(content)
    return json.dumps(content, ensure_ascii=False)


WHOLE = BeforeValidator(whole)
LooseText = Annotated[Text | None, BeforeValidator(as_text)]
ErrorType = Annotated[Text | None, BeforeValidator(values.error_type)]
"""A flag, however it is spelled, or the error's type."""
