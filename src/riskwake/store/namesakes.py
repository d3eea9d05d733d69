"""The earlier name of `reused_ids`, until `arrivals` has moved to it."""

from riskwake.store.reused_ids import set_aside

__all__ = ["set_aside"]
