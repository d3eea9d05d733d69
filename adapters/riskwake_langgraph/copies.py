"""Moved."""

from riskwake.replay.copies import Copy, is_handle, pickled

__all__ = ["Copy", "is_handle", "pickled"]
