"""Asks a model how sure it is and whom it relied on, and takes the answer out of its reply."""

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

_TAG = re.compile(
    r"""\s*<(?P<kind>confidence|accept)(?:\s+from\s*=\s*["']?(?P<sender>[^"'<>]{0,200})["']?)?>"""
    r"(?P<value>[^<>]{0,40})</(?P=kind)>",
    re.IGNORECASE,
)
_CUT_OFF_TAG = re.compile(r"\s*<(?:confidence|accept)\b[^<>]{0,200}(?:>[\d.%\s]*(?:</?\w*)?)?\Z")
_NUMBER = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(%?)\s*")
_END_OF_REASONING = "</think>"


class SelfReport(NamedTuple):
    text: str
    """The reply without the tags."""
    confidence: float | None
    acceptance: dict[str, float]
    """By sender, as named in the request."""


def confidence_request(senders: Sequence[str]) -> str:
    request = (
        "If you reply in text, end the reply with <confidence>P</confidence>, where P, from 0 to "
        "1, is the probability that the reply is right."
    )
    if senders:
        tags = " ".join(f'<accept from="{_key(sender)}">A</accept>' for sender in senders)
        request += (
            f" Then add {tags}, where A, from 0 to 1, is how far you relied on that sender: "
            "1 if you reused their message, 0 if you disputed or ignored it."
        )
    return request


def read_self_report(reply: str, senders: Sequence[str]) -> SelfReport:
    """The last tag of each kind counts. Those within hidden reasoning are drafts, and do not."""
    names = {_key(sender): sender for sender in senders}
    confidence, acceptance = None, {}
    for tag in _TAG.finditer(reply.rpartition(_END_OF_REASONING)[2]):
        if (value := _probability(tag["value"])) is None:
            continue
        if tag["kind"].lower() == "confidence":
            confidence = value
        elif sender := names.get(_key(tag["sender"] or "")):
            acceptance[sender] = value
    return SelfReport(without_tags([reply])[0], confidence, acceptance)


def without_tags(blocks: Sequence[str]) -> list[str]:
    """Each text block of a reply, less its part of any tag. A tag may span several."""
    for pattern in (_TAG, _CUT_OFF_TAG):
        tags = [tag.span() for tag in pattern.finditer("".join(blocks))]
        offsets = accumulate(map(len, blocks), initial=0)
        blocks = [_cut(block, offset, tags) for block, offset in zip(blocks, offsets, strict=False)]
    return list(blocks)


def mentions_tags(text: str) -> bool:
    return "<confidence" in text or "<accept" in text


def _cut(block: str, offset: int, spans: Sequence[tuple[int, int]]) -> str:
    for start, end in reversed(spans):
        block = block[: max(0, start - offset)] + block[max(0, end - offset) :]
    return block


def _key(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def _probability(text: str) -> float | None:
    if not (number := _NUMBER.fullmatch(text)):
        return None
    value = float(number[1]) / (100 if number[2] else 1)
    return value if value <= 1 else None
