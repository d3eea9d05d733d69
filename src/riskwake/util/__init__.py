"""Plumbing that knows nothing of runs: faults, background work, HTTP and settings."""
