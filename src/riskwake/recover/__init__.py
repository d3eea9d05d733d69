"""Decides where to roll back, what is safe and when to stop, for every framework."""
