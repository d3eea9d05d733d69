"""Conversations and trajectories that come whole, as runs in the run file's own shape."""
