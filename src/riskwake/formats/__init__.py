"""Run files, profile files and spans."""
