"""Keeps a fork from catching one of our threads in the middle of an import.

The child would inherit that module's lock, and its own first write would wait for it for ever.
"""

import sys
import threading
import time
import traceback

_WAIT_SECONDS, _POLL_SECONDS = 5.0, 0.01


def wait_for_imports() -> None:
    deadline = time.monotonic() + _WAIT_SECONDS
    while _is_importing() and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)


def _is_importing() -> bool:
    ours = {thread.ident for thread in threading.enumerate() if thread.name.startswith("riskwake-")}
    return any(
        frame.f_code.co_filename == "<frozen importlib._bootstrap>"
        for thread, top in sys._current_frames().items()
        if thread in ours and thread != threading.get_ident()
        for frame, _ in traceback.walk_stack(top)
    )
