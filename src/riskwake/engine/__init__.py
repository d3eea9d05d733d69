"""Keeps each run's DAG and scores its steps in order. Synchronous, with no I/O."""
