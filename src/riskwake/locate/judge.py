"""Until `riskwake/__init__.py` names the judge's new home."""

from importlib import import_module
from typing import Any

Judge: Any = import_module("riskwake.review.judge").Judge
