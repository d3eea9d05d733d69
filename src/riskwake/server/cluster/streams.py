"""The streams of batches. Delivery, ownership and reclaiming are Valkey's own."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from riskwake.model.errors import StoreError
from riskwake.server.cluster.batches import SHARDS
from riskwake.server.cluster.nodes import Nodes

# Workers share one name: an entry is reclaimed for being idle, whoever held it, and so no list of
# dead consumers grows.
_GROUP, _CONSUMER = "workers", "worker"
_PAGE = 100
# An entry holds its batch in the field `parcel`, as the entries of 0.1.0 do.

# Both keys have one hash tag, so each move is atomic in a cluster too.
_DEAD_LETTER = """
if redis.call('XACK', KEYS[1], ARGV[1], ARGV[2]) == 1 then
    redis.call('XADD', KEYS[2], '*', 'parcel', ARGV[3], 'reason', ARGV[4])
    redis.call('XDEL', KEYS[1], ARGV[2])
end"""
_REVIVE = """
if #redis.call('XRANGE', KEYS[2], ARGV[1], ARGV[1]) == 1 then
    redis.call('XADD', KEYS[1], '*', 'parcel', ARGV[2])
    redis.call('XDEL', KEYS[2], ARGV[1])
end"""
_SETTLE = """
redis.call('XACK', KEYS[1], ARGV[1], ARGV[2])
redis.call('XDEL', KEYS[1], ARGV[2])"""
# A broker that is full refuses XGROUP otherwise, and only a worker can make room in it.
_ENSURE_GROUP = """#!lua flags=allow-oom
local reply = redis.pcall('XGROUP', 'CREATE', KEYS[1], ARGV[1], '0', 'MKSTREAM')
if reply.err and not string.find(reply.err, 'BUSYGROUP') then return reply end"""
_OLDEST_AGE = """
local first = redis.call('XRANGE', KEYS[1], '-', '+', 'COUNT', 1)[1]
if not first then return 0 end
return math.max(0, redis.call('TIME')[1] * 1000 - string.match(first[1], '%d+'))"""


class Entry(NamedTuple):
    shard: int
    id: str
    batch: bytes
    reason: str = ""
    """Why it is a dead letter, if it is one."""


def live_key(shard: int) -> str:
    return f"riskwake:{{{shard}}}:spans"


def dead_key(shard: int) -> str:
    return f"riskwake:{{{shard}}}:dead"


class Streams:
    def __init__(self, url: str) -> None:
        self._nodes = Nodes(url)
        self.name = self._nodes.name
        self._has_groups = False

    def close(self) -> None:
        self._nodes.close()

    def append(self, batches: Iterable[tuple[int, bytes]]) -> None:
        """Returns once they are on the broker's disk."""
        keyed = ((live_key(shard), batch) for shard, batch in batches)
        self._nodes.run([(key, ("XADD", key, "*", "parcel", p)) for key, p in keyed], durably=True)

    def backlog(self) -> int:
        """Handled entries are deleted, so all that are there wait or are being handled."""
        return sum(self._on_each_shard("XLEN", ...))

    def backlog_seconds(self) -> float:
        """The age of the oldest entry, by the broker's clock."""
        ages: list[int] = self._on_each_shard("EVAL", _OLDEST_AGE, 1, ...)
        return max(ages) / 1000

    def take(self, per_shard: int) -> list[Entry]:
        replies = self._in_group(
            "XREADGROUP", "GROUP", _GROUP, _CONSUMER, "COUNT", per_shard, "STREAMS", ..., ">"
        )
        return [
            _entry(shard, raw)
            for shard, reply in enumerate(replies)
            if reply
            for raw in reply[0][1]
        ]

    def reclaim(self, idle_seconds: float) -> Iterator[tuple[Entry, int]]:
        """Entries that their worker has left for this long, each with its deliveries so far.

        One at a time, so that an entry that kills its worker takes no other down with it.
        """
        idle = int(idle_seconds * 1000)
        overdue = self._in_group("XPENDING", ..., _GROUP, "IDLE", idle, "-", "+", _PAGE)
        for shard, listed in enumerate(overdue):
            key = live_key(shard)
            for entry_id, _, _, deliveries in listed:
                claim = ("XCLAIM", key, _GROUP, _CONSUMER, idle, entry_id)
                for raw in self._nodes.run([(key, claim)])[0]:  # none, if another was quicker
                    yield _entry(shard, raw), deliveries

    def settle(self, entries: Sequence[Entry]) -> None:
        keyed = ((live_key(entry.shard), entry.id) for entry in entries)
        self._nodes.run([(key, ("EVAL", _SETTLE, 1, key, _GROUP, id_)) for key, id_ in keyed])

    def dead_letter(self, entry: Entry, reason: str) -> None:
        self._move(_DEAD_LETTER, entry, _GROUP, entry.id, entry.batch, reason)

    def dead_count(self) -> int:
        return sum(self._nodes.run([(key, ("XLEN", key)) for key in map(dead_key, range(SHARDS))]))

    def dead_letters(self) -> Iterator[Entry]:
        """Those that are there now: one that is replayed and dies again is not met twice."""
        for shard in range(SHARDS):
            key, start = dead_key(shard), "-"
            for last, _ in self._nodes.run([(key, ("XREVRANGE", key, "+", "-", "COUNT", 1))])[0]:
                while page := self._nodes.run(
                    [(key, ("XRANGE", key, start, last, "COUNT", _PAGE))]
                )[0]:
                    yield from (_entry(shard, raw) for raw in page)
                    start = f"({page[-1][0].decode()}"

    def revive(self, entry: Entry) -> None:
        self._move(_REVIVE, entry, entry.id, entry.batch)

    def discard(self, entry: Entry) -> None:
        key = dead_key(entry.shard)
        self._nodes.run([(key, ("XDEL", key, entry.id))])

    def _move(self, script: str, entry: Entry, *arguments: Any) -> None:
        keys = live_key(entry.shard), dead_key(entry.shard)
        self._nodes.run([(keys[0], ("EVAL", script, 2, *keys, *arguments))], durably=True)

    def _on_each_shard(self, *command: Any) -> list[Any]:
        """`...` in the command stands for the shard's key."""
        keys = map(live_key, range(SHARDS))
        return self._nodes.run([(k, tuple(k if p is ... else p for p in command)) for k in keys])

    def _in_group(self, *command: Any) -> list[Any]:
        try:
            if not self._has_groups:
                self._on_each_shard("EVAL", _ENSURE_GROUP, 1, ..., _GROUP)
                self._has_groups = True
            return self._on_each_shard(*command)
        except StoreError:
            self._has_groups = False  # the broker may come back empty
            raise


def _entry(shard: int, raw: Any) -> Entry:
    entry_id, flat = raw
    fields = dict(zip(flat[::2], flat[1::2], strict=True))
    reason = fields.get(b"reason", b"").decode(errors="replace")
    return Entry(shard, entry_id.decode(), fields.get(b"parcel", b""), reason)
