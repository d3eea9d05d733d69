"""Label values that stay few and short, whatever names clients send."""

import threading
from contextlib import suppress

from prometheus_client import Gauge

MAX_APPS = 50
MAX_AGENTS_PER_APP = 40
MAX_AGENTS = 400
MAX_LENGTH = 64
OTHER = "other"

_lock = threading.Lock()
_agents_by_app: dict[str, set[str]] = {OTHER: set()}


def app_label(app: str) -> str:
    app = app[:MAX_LENGTH]
    if app not in _agents_by_app:
        with _lock:
            if len(_agents_by_app) > MAX_APPS:
                return OTHER
            _agents_by_app.setdefault(app, set())
    return app


def agent_label(app: str, agent: str) -> str:
    """`app` is a label already."""
    agents, agent = _agents_by_app[app], agent[:MAX_LENGTH]
    if agent not in agents:
        with _lock:
            in_all = sum(map(len, _agents_by_app.values()))
            if len(agents) >= MAX_AGENTS_PER_APP or in_all >= MAX_AGENTS:
                return OTHER
            agents.add(agent)
    return agent


def set_or_remove(gauge: Gauge, figure: float | None, *labels: str) -> None:
    """A figure that cannot be measured is absent, not zero."""
    if figure is not None:
        gauge.labels(*labels).set(figure)
    else:
        with suppress(KeyError):
            gauge.remove(*labels)
