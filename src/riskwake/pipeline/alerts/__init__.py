"""Alerts are posted to the store's outbox with their cause, and tried until they arrive."""
