"""Runs, steps and labels in SQL."""
