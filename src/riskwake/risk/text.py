"""Text, digested into hashes: small to keep, and quick to compare."""

import re
import struct
import zlib
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskwake.risk.arrays import Ints
from riskwake.risk.lexicon import CUES, STOP_WORDS

Hashes = NDArray[np.uint32]

MAX_CHARACTERS = 16_000
_BITS = 2**14
_NEARLY = 0.9
_REMEMBERED_CHUNKS, _LONGEST_REMEMBERED = 2**15, 64
# Chinese and Japanese have no spaces, so each of their characters is a token.
_TOKEN = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]|\w{1,64}(?:[.,]\d{1,20}){0,6}")
_SEPARATORS = re.sub(rb"[\w.,]", b"", bytes(range(128)))
_TO_SPACES = bytes.maketrans(_SEPARATORS, b" " * len(_SEPARATORS))
_DIGIT = re.compile(r"\d")
_THOUSANDS = re.compile(r"\d{1,3}(,\d{3})+(\.\d+)?")

# A token's code is its 32-bit hash, then flags, and at the top its place in a bit set of words.
_HASH, _VALUE, _FIRST_CUE, _PLACE = 2**32 - 1, 1 << 32, 33, 48
_NO_WORD = _BITS << _PLACE
_ANY_VALUE = 0
_CUE_FLAGS = {
    word: sum(1 << bit for bit, words in enumerate(CUES.values(), _FIRST_CUE) if word in words)
    for word in frozenset().union(*CUES.values())
}
_PACK = struct.Struct("q").pack
_PAIRING = np.uint32(0x9E3779B1)


def hashed(token: str) -> int:
    return zlib.crc32(token.encode(errors="replace"))


def clipped(text: str, limit: int = MAX_CHARACTERS) -> str:
    """Keeps both ends, since a message states its topic first and its conclusion last."""
    return text if len(text) <= limit else f"{text[: limit // 2]} … {text[-(limit // 2) :]}"


def tokenise(text: str) -> list[str]:
    return _TOKEN.findall(clipped(text).lower())


def _code(token: str) -> int:
    if not token.isalpha() and _DIGIT.search(token):
        # 1,250.50 and 1250.5 are one amount.
        value = token.replace(",", "") if _THOUSANDS.fullmatch(token) else token
        value = value.rstrip("0").rstrip(".") if "." in value else value
        return _NO_WORD | _VALUE | hashed(value)
    code = hashed(token)
    return (
        code
        | _CUE_FLAGS.get(token, 0)
        | (_NO_WORD if token in STOP_WORDS else code % _BITS << _PLACE)
    )


@cache
def _cue_names(flags: int) -> frozenset[str]:
    return frozenset(name for bit, name in enumerate(CUES) if flags >> bit & 1)


class _Chunks(dict[bytes, bytes]):
    """The codes of the text between two separators. Looking them up is far quicker than a regex."""

    def __missing__(self, chunk: bytes) -> bytes:
        tokens = _TOKEN.findall(chunk.decode())
        if len(tokens) == 1:
            packed = _PACK(_code(tokens[0]))
        else:  # a host name or a Chinese sentence is seldom seen twice, but its parts are
            packed = b"".join(map(self.__getitem__, map(str.encode, tokens)))
        if len(chunk) <= _LONGEST_REMEMBERED:
            if len(self) >= _REMEMBERED_CHUNKS:
                self.clear()
            self[chunk] = packed
        return packed


_CHUNKS = _Chunks()


def _packed_codes(text: str) -> bytes:
    chunks = clipped(text).lower().encode(errors="replace").translate(_TO_SPACES).split()
    return b"".join(map(_CHUNKS.__getitem__, chunks))


def values_in(text: str) -> tuple[int, ...]:
    codes = memoryview(_packed_codes(text)).cast("q")
    return tuple({code & _HASH for code in codes if code & _VALUE})


def words_by_text(texts: Sequence[str]) -> tuple[Ints, Hashes]:
    """The distinct tokens of many short texts at once: each one's text, and its hash."""
    packed = list(map(_packed_codes, texts))
    codes = np.frombuffer(b"".join(packed), np.int64)
    owners = np.repeat(np.arange(len(texts)), [len(some) // 8 for some in packed])
    pairs = _distinct((owners << 32 | codes & _HASH)[codes & _VALUE == 0])
    return pairs >> 32, pairs.astype(np.uint32)


def _distinct(values: NDArray[Any]) -> NDArray[Any]:
    """Sorted. Several times quicker than `np.unique` on a message's few hundred."""
    values = np.sort(values)
    return np.concatenate((values[:1], values[1:][values[1:] != values[:-1]]))


class Digest:
    """Mostly fitted models read `terms` and `values`, so those are worked out when asked for."""

    def __init__(self, text: str) -> None:
        self.length = len(text)
        self._codes = codes = np.frombuffer(_packed_codes(text), np.int64)
        bits = np.zeros(_BITS + 1, np.bool_)
        bits[codes >> _PLACE] = True
        bits[_BITS] = False
        self.words = int.from_bytes(np.packbits(bits)[:-1].tobytes())
        """A bit set, without stop words and values."""
        self.word_count = int(np.count_nonzero(bits))
        flags = int(np.bitwise_or.reduce(codes)) % (1 << _PLACE)
        self.cues, self._has_values = _cue_names(flags >> _FIRST_CUE), flags & _VALUE

    @cached_property
    def terms(self) -> Hashes:
        """Tokens and pairs of neighbours, sorted, with all values made one."""
        tokens = np.where(self._codes & _VALUE, _ANY_VALUE, self._codes).astype(np.uint32)
        return _distinct(np.concatenate((tokens, (tokens[:-1] + 1) * _PAIRING + tokens[1:])))

    @cached_property
    def values(self) -> tuple[int, ...]:
        """Tokens that have a digit (amounts, dates, ids), in order of last appearance."""
        return tuple(dict.fromkeys(self._values()[::-1]))[::-1]

    def value_set(self) -> set[int]:
        """`values`, without the cost of ordering them."""
        return set(self._values())

    def _values(self) -> list[int]:
        codes = self._codes
        return (codes[codes & _VALUE != 0] & _HASH).tolist() if self._has_values else []

    def jaccard(self, other: "Digest") -> float:
        shared = (self.words & other.words).bit_count()
        return shared / (self.word_count + other.word_count - shared) if shared else 0.0

    def is_nearly(self, other: "Digest") -> bool:
        fewer, more = sorted((self.word_count, other.word_count))
        return fewer > _NEARLY * more and self.jaccard(other) > _NEARLY

    def share_in(self, words: int) -> float:
        """The share of this text's words that the bit set has too."""
        return (self.words & words).bit_count() / self.word_count if self.word_count else 0.0
