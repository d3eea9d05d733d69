"""Runs, labels, profiles and alerts in SQLite or PostgreSQL."""
