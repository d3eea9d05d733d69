"""One Valkey server or a cluster of them, behind the same calls."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import SplitResult, urlsplit

from riskwake.model.errors import InputError, StoreError
from riskwake.util.extras import needs_extra

try:
    import redis
    from redis.backoff import NoBackoff
    from redis.exceptions import RedisClusterException
    from redis.retry import Retry
except ImportError:
    raise InputError(needs_extra("cluster", "a broker")) from None

Command = tuple[Any, ...]
_SYNC_MILLISECONDS = 3000
_SCHEMES = {"redis": "redis", "rediss": "rediss", "valkey": "redis", "valkeys": "rediss"}


class Nodes:
    """Raises StoreError. A command that failed may yet have been carried out."""

    def __init__(self, url: str) -> None:
        parts = _parse(url)
        self.name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        url = parts._replace(scheme=_SCHEMES[parts.scheme]).geturl()
        # The callers retry, and know what is safe to. RESP2's replies have one shape everywhere.
        options: dict[str, Any] = {
            "socket_timeout": 5,
            "socket_connect_timeout": 2,
            "retry": Retry(NoBackoff(), 0),
            "protocol": 2,
        }
        self._cluster: redis.RedisCluster | None = None
        with self._naming_errors():
            self._single = redis.Redis.from_url(url, **options)
            info: Any = self._single.info()
            _check(self.name, info)
            if info.get("cluster_enabled"):
                self._cluster = redis.RedisCluster.from_url(url, **options)

    def close(self) -> None:
        self._single.close()
        if self._cluster is not None:
            self._cluster.close()

    def run(self, commands: Sequence[tuple[str, Command]], *, durably: bool = False) -> list[Any]:
        """Sends each command to the node that holds its key, in one round trip a node.

        `durably` returns only once the nodes have their writes on disk.
        """
        replies: list[Any] = [None] * len(commands)
        with self._naming_errors():
            by_node: defaultdict[redis.Redis, list[int]] = defaultdict(list)
            for index, (key, _) in enumerate(commands):
                by_node[self._holder(key)].append(index)
            for node, indices in by_node.items():
                pipeline: Any = node.pipeline(transaction=False)
                pipeline.response_callbacks = {}  # replies as Valkey gives them
                for index in indices:
                    pipeline.execute_command(*commands[index][1])
                if durably:  # it speaks for this connection's writes alone
                    pipeline.execute_command("WAITAOF", 1, 0, _SYNC_MILLISECONDS)
                answers = pipeline.execute(raise_on_error=False)
                if error := next((a for a in answers if isinstance(a, Exception)), None):
                    raise error
                if durably and not answers.pop()[0]:
                    raise redis.TimeoutError("the write did not reach its disk in time")
                for index, answer in zip(indices, answers, strict=True):
                    replies[index] = answer
        return replies

    def _holder(self, key: str) -> redis.Redis:
        if self._cluster is None:
            return self._single
        node = self._cluster.get_node_from_key(key)  # type: ignore[no-untyped-call]
        return self._cluster.get_redis_connection(node)

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except (redis.RedisError, RedisClusterException, OSError) as error:
            self._learn_layout()
            raise StoreError(f"broker {self.name}: {str(error)[:200]}") from error

    def _learn_layout(self) -> None:
        """A slot may have moved, or a replica taken over."""
        if self._cluster is not None:
            with suppress(redis.RedisError, RedisClusterException, OSError):
                self._cluster.nodes_manager.initialize()


def _parse(url: str) -> SplitResult:
    with suppress(ValueError):
        parts = urlsplit(url)
        # A / ? or # in a password ends the host early, and would put the password in messages.
        if (
            parts.scheme in _SCHEMES
            and parts.port != 0
            and url.count("@") == parts.netloc.count("@")
        ):
            return parts
    raise InputError(
        "a broker is redis://:PASSWORD@HOST:PORT or valkey://…, and rediss:// or valkeys:// for "
        "TLS; percent-encode the password"
    )


def _check(name: str, info: dict[str, Any]) -> None:
    version = str(info.get("redis_version", "7.2"))  # Valkey gives the one that it stands in for
    if [int(number) for number in re.findall(r"\d+", version)] < [7, 2]:
        raise InputError(f"broker {name} is version {version}, and WAITAOF needs 7.2 or later")
    if not info.get("aof_enabled"):
        raise InputError(f"broker {name} would lose spans in a crash: set `appendonly yes`")
    if str(info.get("maxmemory_policy")).startswith("allkeys"):
        raise InputError(f"broker {name} would evict spans: set `maxmemory-policy noeviction`")
