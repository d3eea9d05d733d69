"""Text, digested into hashes: small to keep, and quick to compare."""

import re
import zlib
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from riskwake.risk.arrays import Ints
from riskwake.risk.lexicon import CUES, STOP_WORDS

Hashes = NDArray[np.uint32]

MAX_CHARACTERS = 16_000
_BITS = 2**14
# Chinese and Japanese have no spaces, so each of their characters is a token.
_TOKEN = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]|\w{1,64}(?:[.,]\d{1,20}){0,6}")
_DIGIT = re.compile(r"\d")
_THOUSANDS = re.compile(r"\d{1,3}(,\d{3})+(\.\d+)?")

# A token's code is its 32-bit hash with these flags above it.
_VALUE, _WORD, _FIRST_CUE = 1 << 32, 1 << 33, 34
_ANY_VALUE = 0
_PAIRING = np.uint32(0x9E3779B1)


class Digest(NamedTuple):
    length: int
    words: int
    """A bit set, without stop words and values."""
    terms: Hashes
    """Tokens and pairs of neighbours, sorted, with all values made one."""
    values: tuple[int, ...]
    """Tokens that have a digit (amounts, dates, ids), in order of last appearance."""
    cues: frozenset[str]


def hashed(token: str) -> int:
    return zlib.crc32(token.encode(errors="replace"))


def clipped(text: str, limit: int = MAX_CHARACTERS) -> str:
    """Keeps both ends, since a message states its topic first and its conclusion last."""
    return text if len(text) <= limit else f"{text[: limit // 2]} … {text[-(limit // 2) :]}"


def tokenise(text: str) -> list[str]:
    return _TOKEN.findall(clipped(text).lower())


@lru_cache(maxsize=2**15)
def _code(token: str) -> int:
    if _DIGIT.search(token):
        # 1,250.50 and 1250.5 are one amount.
        value = token.replace(",", "") if _THOUSANDS.fullmatch(token) else token
        return _VALUE | hashed(value.rstrip("0").rstrip(".") if "." in value else value)
    cues = sum(1 << bit for bit, words in enumerate(CUES.values(), _FIRST_CUE) if token in words)
    return hashed(token) | cues | (0 if token in STOP_WORDS else _WORD)


@cache
def _cue_names(flags: int) -> frozenset[str]:
    return frozenset(name for bit, name in enumerate(CUES) if flags >> bit & 1)


def values_in(text: str) -> tuple[int, ...]:
    return tuple({code ^ _VALUE for code in map(_code, tokenise(text)) if code & _VALUE})


def words_by_text(texts: Sequence[str]) -> tuple[Ints, Hashes]:
    """The distinct tokens of many short texts at once: each one's text, and its hash."""
    tokens = [set(_TOKEN.findall(text.lower())) for text in texts]
    codes = np.array([_code(token) for some in tokens for token in some], np.int64)
    owners = np.repeat(np.arange(len(texts)), [len(some) for some in tokens])
    plain = codes & _VALUE == 0
    pairs = np.sort(owners[plain] << 32 | codes[plain] & 0xFFFFFFFF)
    return pairs >> 32, pairs.astype(np.uint32)


def digest(text: str) -> Digest:
    codes = np.array(list(map(_code, tokenise(text))), np.int64)
    tokens, is_value = codes.astype(np.uint32), codes & _VALUE != 0
    bits = np.zeros(_BITS, np.bool_)
    bits[tokens[codes & _WORD != 0] % _BITS] = True
    values = tuple(dict.fromkeys(tokens[is_value][::-1].tolist()))[::-1]
    tokens[is_value] = _ANY_VALUE
    terms = np.sort(np.concatenate((tokens, (tokens[:-1] + 1) * _PAIRING + tokens[1:])))
    return Digest(
        length=len(text),
        words=int.from_bytes(np.packbits(bits).tobytes()),
        terms=np.concatenate((terms[:1], terms[1:][terms[1:] != terms[:-1]])),
        values=values,
        cues=_cue_names(int(np.bitwise_or.reduce(codes)) >> _FIRST_CUE),
    )


def jaccard(one: int, other: int) -> float:
    shared = (one & other).bit_count()
    return shared / (one | other).bit_count() if shared else 0.0


def share_in(words: int, other: int) -> float:
    """The share of these words that the other set has too."""
    return (words & other).bit_count() / words.bit_count() if words else 0.0
