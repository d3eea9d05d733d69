"""Alerts: posted to the store's outbox with their cause, and delivered from it until they arrive."""
