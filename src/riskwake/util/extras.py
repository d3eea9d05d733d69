"""The optional dependencies, and what to tell someone who lacks one."""

import os
import shlex
import subprocess
import sys
from importlib.util import find_spec

from riskwake.model.errors import InputError

_MODULES = {
    "server": ("fastapi", "httptools", "jinja2", "uvicorn"),
    "cluster": ("psycopg", "redis"),
    "learn": ("torch", "transformers"),
    "plots": ("matplotlib",),
}


def require_extra(extra: str, purpose: str, *only: str) -> None:
    """Raises unless the extra's modules, or `only` these of them, can be imported."""
    if not all(map(find_spec, only or _MODULES[extra])):
        raise InputError(needs_extra(extra, purpose))


def needs_extra(extra: str, purpose: str) -> str:
    # This interpreter's pip finds riskwake installed. Another would look for the name in an index.
    python = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return (
        f"{purpose} needs the extra `{extra}`. "
        f'Add it with: {python([sys.executable])} -m pip install "riskwake[{extra}]"'
    )
