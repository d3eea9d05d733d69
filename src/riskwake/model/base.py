"""The base class and field types that all records share."""

from collections.abc import Callable
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, WrapValidator

from riskwake.model.excerpt import Excerpt
from riskwake.model.limits import MAX_NAME_LENGTH


def encodable(text: str) -> str:
    """Replaces lone surrogates, which a token stream cut mid-emoji leaves and UTF-8 refuses."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _text(value: object, validate: Callable[[object], str]) -> str:
    return value if isinstance(value, Excerpt) else encodable(validate(value))


Text = Annotated[str, WrapValidator(_text)]
# PostgreSQL cannot hold a NUL in a text column.
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH, pattern=r"^[^\x00]*$")]
Probability = Annotated[float, Field(ge=0, le=1)]
_set = object.__setattr__


class Record(BaseModel):
    """Immutable, validated data. Schemas are built on first use, to keep importing quick."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed. The new values are trusted, not validated."""
        copy = object.__new__(type(self))  # `model_copy` takes three times as long
        _set(copy, "__dict__", self.__dict__ | changes)
        _set(copy, "__pydantic_fields_set__", self.__pydantic_fields_set__.union(changes))
        _set(copy, "__pydantic_extra__", self.__pydantic_extra__)
        _set(copy, "__pydantic_private__", None)
        return copy


def explain(error: ValidationError) -> str:
    """The first problem of a failed validation, as `steps[2].confidence: cause (got 7)`."""
    problem = error.errors(include_url=False)[0]
    path = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in problem["loc"])
    cause = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "missing":
        cause = "is required"
    elif problem["type"] == "model_type":
        cause = "should be an object"
    elif problem["type"] == "tuple_type":
        cause = "should be a list"
    elif isinstance(problem["input"], int | float) or problem["input"] is None:
        cause += f" (got {problem['input']})"
    return f"{path.lstrip('.')}: {cause}" if path else cause
