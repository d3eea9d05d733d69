"""Prometheus metrics, in the default registry. See docs/alerts.md."""
