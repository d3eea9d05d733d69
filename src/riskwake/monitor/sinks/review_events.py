"""Until the span sink names their new home."""

from riskwake.pipeline.review_events import add_event, export_later

__all__ = ["add_event", "export_later"]
