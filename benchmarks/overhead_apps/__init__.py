"""Apps whose models answer at once with 1 KB of text, so that all their cost is overhead.

Each module here is one framework, and has `SCENARIOS` by name, and `PEERS`: by the name of each
other tracer, a function that takes the app and a tracer provider, and returns the traced app.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

STEPS = 20
"""The model calls in one call of every app."""


class Model(NamedTuple):
    texts: Iterator[str]
    """For tasks, and for a scripted model's replies."""
    url: str
    """The base URL of a mock of OpenAI's chat completions, in a process that is not measured."""


class App(NamedTuple):
    app: Any
    call: Callable[[Any], Any]
    """Calls the app that it is given once, sync or async."""


Scenario = Callable[[Model], App]
Peer = Callable[[Any, Any], Any]
