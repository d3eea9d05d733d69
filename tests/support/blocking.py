"""Makes riskwake's code in an app raise if it sleeps, waits or touches a file on an event loop."""

import functools
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest
from blockbuster import BlockBuster

FRAMEWORKS = ("agent_framework", "autogen", "langgraph", "pydantic_ai")
CORE, *ADAPTERS = (
    Path(find_spec(name).origin).parent
    for name in ("riskwake", *(f"riskwake_{name}" for name in FRAMEWORKS))
)
IN_AN_APP = [CORE / name for name in ("agents", "monitor", "recover", "replay", "review")]
OURS = tuple(map(str, [*IN_AN_APP, *ADAPTERS]))
RUNTIMES = ("/langgraph/pregel/", "/autogen_agentchat/", "/autogen_ext/", "/langchain_core/")
RUNTIMES += ("/pydantic_ai/", "/agent_framework/", "/support/stops.py")
# These are sync functions, which block whoever calls them.
SYNC_ENTRIES = {"flushing.py": "flush", "calling.py": "iterate", "langgraph/graph.py": "stream"}


def is_the_apps_own():
    """Our frames are on the stack of all that a watched app does."""
    frame = sys._getframe()
    while frame and not (owner := owner_of(frame.f_code.co_filename)):
        frame = frame.f_back
    return owner != "riskwake"


@functools.cache
def owner_of(file):
    if file.startswith(OURS):
        return "riskwake"
    return "runtime" if any(runtime in file for runtime in RUNTIMES) else None


@pytest.fixture(autouse=True, scope="session")
def no_blocking_calls():
    detector = BlockBuster([SimpleNamespace(__path__=[folder]) for folder in OURS])
    for function in detector.functions.values():
        function.can_block_predicate = lambda *args, usual=function.can_block_predicate, **kwargs: (
            usual(*args, **kwargs) or is_the_apps_own()
        )
        for file, name in SYNC_ENTRIES.items():
            function.can_block_in(file, name)
    detector.activate()
    yield
    detector.deactivate()
