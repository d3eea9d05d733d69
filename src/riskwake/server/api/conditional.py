"""Conditional writes: an answer's `ETag` names a state, and `If-Match` says which is expected."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends, Header, Response

from riskwake.server.refusal import Refusal
from riskwake.store.versions import Changed

_IfMatch = Annotated[
    str | None, Header(description="An `ETag`. If the state has changed since, the answer is 412.")
]


async def _expected(if_match: _IfMatch = None) -> AsyncIterator[str | None]:
    try:
        # A proxy that compresses marks our tags as weak.
        yield None if if_match in (None, "*") else str(if_match).removeprefix("W/").strip('"')
    except Changed as error:
        raise Refusal(412, str(error)) from None


Expected = Annotated[str | None, Depends(_expected)]


def tag(response: Response, version: str) -> None:
    response.headers["etag"] = f'"{version}"'
